"""The published baselines: one kernel filter, on a window of fixed size."""

from typing import ClassVar

from findling.arrays import Bytes, Doubles, Floats
from findling.features.hog import hog
from findling.tracking.single.filters import (
    FeatureMap,
    KernelFilter,
    find_peak,
    gaussian_labels,
    hann,
    learning_rate,
    tapered,
)
from findling.tracking.single.fourier import nearest_side
from findling.tracking.single.settings import CskSettings
from findling.tracking.single.state import PoseEstimate
from findling.tracking.single.windows import RotatedBox, brightness, crop_windows, grey_crop, halved

_FULL_RESOLUTION_BELOW = 100
_MIN_PIXELS, _MAX_PIXELS = 24, 512


class Csk:
    """CSK, on grey pixels (Henriques, Caseiro, Martins and Batista, ECCV 2012)."""

    cell: ClassVar[int] = 1

    def __init__(self, picture: Bytes, pose: RotatedBox, fps: float, settings: CskSettings) -> None:
        self.pose = pose
        self.rate = learning_rate(settings.memory, fps)
        self.lost_below = settings.lost_below
        width, height = pose.width * (1 + settings.padding), pose.height * (1 + settings.padding)
        # The papers halve a large target once. Going on from there bounds the work.
        shrink = 1 + max(pose.side // _FULL_RESOLUTION_BELOW, max(width, height) // _MAX_PIXELS)
        stride = shrink * self.cell
        self.across = self.down = stride
        min_cells = _MIN_PIXELS / self.cell
        rows, cols = (nearest_side(max(x / stride, min_cells)) for x in (height, width))
        self.taper = hann(rows, cols)
        sigma = settings.label_width * max(pose.side / stride, 1)
        labels = gaussian_labels(rows, cols, sigma)
        first = self._features_at(picture)
        self.filter = KernelFilter(first, labels, settings.bandwidth, settings.ridge)

    def step(self, picture: Bytes, others: Doubles) -> PoseEstimate:
        sample = self._features_at(picture)
        right, down, peak = find_peak(self.filter.respond(sample), False)
        if right or down:
            moved = self.pose.moved(right * self.across, down * self.down)
            self.pose = moved.centred_within(picture)
            sample = self._features_at(picture)
        self.filter.learn(sample, self.rate)
        score = min(max(peak, 0.0), 1.0)
        return PoseEstimate(self.pose, score, score < self.lost_below)

    def zoom(self, across: float, down: float) -> None:
        self.pose = self.pose.zoomed(across, down)
        self.across, self.down = self.across * across, self.down * down

    def _features_at(self, picture: Bytes) -> FeatureMap:
        return FeatureMap.of(self._describe(picture, *self.taper.shape))

    def _describe(self, picture: Bytes, rows: int, cols: int) -> Floats:
        grey = self._grey_window(picture, rows, cols).reshape(rows, cols, 1)
        return tapered(grey, 1 / 255, -0.5, self.taper)

    def _grey_window(self, picture: Bytes, rows: int, cols: int) -> Floats:
        """So many cells around the target. The edges lie between pixels, so nothing blurs."""
        width, height = cols * self.across, rows * self.down
        left, top = int((self.pose.x - width / 2) // 1), int((self.pose.y - height / 2) // 1)
        if self.across == self.down and self.across in (self.cell, 2 * self.cell):
            grey = grey_crop(picture, left, top, int(height), int(width))
            return grey if self.across == self.cell else halved(grey)
        window = RotatedBox(left + width / 2, top + height / 2, width, height)
        return brightness(crop_windows(picture, [window], rows * self.cell, cols * self.cell))


class Kcf(Csk):
    """KCF, on HOG cells (Henriques, Caseiro, Martins and Batista, TPAMI 2015)."""

    cell = 4

    def _describe(self, picture: Bytes, rows: int, cols: int) -> Floats:
        features = hog(self._grey_window(picture, rows + 2, cols + 2), self.cell)
        return tapered(features, 1.0, 0.0, self.taper)
