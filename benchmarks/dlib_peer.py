"""dlib's HOG detector, trained on a Findling data set and scored by Findling's `evaluate`.

One detector a class, with C = 5 and mirroring. Boxes take their class's median shape, pictures are
doubled for small objects, and pictures that dlib refuses are left out.
"""

from dataclasses import dataclass
from typing import Any

import dlib
import numpy as np
from PIL import Image

from findling import Dataset, Detections
from findling.arrays import Pixels
from findling.core import boxes as geometry
from findling.media.pictures.loading import as_pixels
from findling.runtime.parallel.threads import thread_count

_LOWEST_MARGIN = -1.0


@dataclass
class DlibDetector:
    detectors: dict[str, tuple[Any, int]]
    threshold: float = 0.5

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.detectors)

    def detect(self, picture: Pixels, threshold: float) -> Detections:
        found = []
        for name, (detector, zoom) in self.detectors.items():
            zoomed = _zoomed(picture, zoom)
            boxes, margins, _ = detector.run_multiple([detector], zoomed, 0, _LOWEST_MARGIN)
            edges = np.array([(b.left(), b.top(), b.right() + 1, b.bottom() + 1) for b in boxes])
            scores = 1 / (1 + np.exp(-np.array(margins)))
            found.append(Detections(edges / zoom, scores, [name] * len(scores)))
        return Detections.join(found).best_first()


def train_dlib(data: Dataset) -> DlibDetector:
    trained = {name: _train_class(data, name) for name in data.classes}
    return DlibDetector({name: pair for name, pair in trained.items() if pair})


def _train_class(data: Dataset, name: str) -> tuple[Any, int] | None:
    samples = [sample for sample in data if name in sample.labels]
    if not samples:
        return None
    sizes = geometry.sizes(np.vstack([s.boxes[s.labels == name] for s in samples]))
    shape = np.median(sizes[:, 0] / sizes[:, 1]) ** np.array([0.5, -0.5])
    small = np.quantile(np.sqrt(sizes.prod(axis=1)), 0.1)
    zoom = 2 if small < 50 else 1
    options = dlib.simple_object_detector_training_options()
    options.C, options.add_left_right_image_flips, options.num_threads = 5, True, thread_count()
    options.detection_window_size = int(np.clip(small * zoom, 40, 80) ** 2)
    pictures, truths = [], []
    for sample in samples:
        own = sample.boxes[sample.labels == name] * zoom
        own = geometry.from_centres(
            geometry.centres(own), np.sqrt(geometry.areas(own))[:, None] * shape
        )
        pictures.append(_zoomed(as_pixels(sample.path), zoom))
        truths.append([dlib.rectangle(*box) for box in (own - (0, 0, 1, 1)).astype(int).tolist()])
    while pictures:
        try:
            return dlib.train_simple_object_detector(pictures, truths, options), zoom
        except RuntimeError:  # It does not say which box it refuses. The smallest is the likeliest.
            worst = np.argmin([min(box.area() for box in boxes) for boxes in truths])
            del pictures[worst], truths[worst]
    return None


def _zoomed(picture: Pixels, zoom: int) -> Pixels:
    return np.array(Image.fromarray(picture).resize((picture.shape[1] * zoom, len(picture) * zoom)))
