"""From boxes in one frame of some footage to labels for many of its frames."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Doubles
from findling.core import boxes as geometry
from findling.core.arguments import PathLike
from findling.data.dataset import Dataset
from findling.data.reading.records import NAMELESS, Annotation
from findling.data.reading.repair import tidy_name
from findling.data.writing.records import ImageAnnotations
from findling.errors import FindlingError
from findling.media.addresses import as_source, is_camera
from findling.media.sources import Source, absolute, walk
from findling.media.video.footage import Footage, is_footage
from findling.media.video.frames import BrokenFootageError
from findling.runtime.budget import Budget
from findling.runtime.parallel.blas import one_blas_thread
from findling.runtime.parallel.threads import parallel_map
from findling.tracking.coordinates import as_boxes, check_typed_box
from findling.tracking.labelling.distractors import BoxedFrame, DistractorFinder
from findling.tracking.labelling.frame_selection import select_frames
from findling.tracking.labelling.reservoir import FrameReservoir, TrackedFrame
from findling.tracking.single.tracker import Tracker
from findling.workflow.tracking.loop import track_boxes, with_size_check
from findling.workflow.video.span import Span

log = logging.getLogger(__name__)

_MAX_FRAMES, _FEW_FRAMES = 40, 8
_EXAMPLE_FRAMES = 10
_TRACKING_FRACTION = 0.6  # Of the time for labelling.


class PseudoLabels(NamedTuple):
    """The labelled frames, and the seconds that labelling was given if those were too few."""

    images: list[ImageAnnotations]
    cut_short_at: float | None


@dataclass(frozen=True, eq=False)
class BoxedClip:
    """Some footage, and the boxes in the first frame of its span, each with a class."""

    source: Path
    boxes: Doubles
    labels: tuple[str, ...]
    span: Span

    @staticmethod
    def of(
        source: Dataset | PathLike, box: ArrayLike, labels: Sequence[str], span: Span
    ) -> "BoxedClip":
        """The clip of a user's arguments. `labels` has one name for all boxes, or one for each."""
        if isinstance(source, Dataset):
            raise FindlingError("A box needs a video or a folder of frames, and not a data set.")
        boxes, path = as_boxes(box), as_source(source)
        names = [*map(tidy_name, labels)] or [NAMELESS]
        if len(names) not in (1, len(boxes)) or not all(names):
            raise FindlingError(
                f"There are {len(boxes)} of --box, and the labels are {names}. Give one name as "
                "--label for all of them, or one for each."
            )
        if path.is_file() and not is_footage(path):
            raise FindlingError(
                f"--box needs a video or a folder of frames, and {path} is neither. "
                "Name the video first, and any label files after it."
            )
        if is_camera(path):
            raise FindlingError(
                "Cannot learn from a camera as it runs. Record a clip, and box that."
            )
        return BoxedClip(path, boxes, tuple(names * (len(boxes) // len(names))), span)

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(self.labels))

    def request(self) -> dict[str, Any]:
        """All that decides the labels, as plain values."""
        boxes = {"boxes": self.boxes.tolist(), "labels": list(self.labels)}
        files = walk(self.source) if self.source.is_dir() else filter(Path.exists, [self.source])
        size = sum(file.stat().st_size for file in files)
        return {"clip": absolute(self.source).name, "bytes": size, **boxes, **asdict(self.span)}

    @one_blas_thread
    def label(self, scratch: Path, budget: Budget, seconds: float) -> PseudoLabels:
        """The frames to learn from, as files in `scratch`, within about so many `seconds`."""
        began = budget.elapsed()
        deadline = began + _TRACKING_FRACTION * seconds
        kept, is_whole = self._track(FrameReservoir(scratch), budget, deadline)
        kept = select_frames(kept, _MAX_FRAMES)
        finders = self._distractor_finders(kept[:_EXAMPLE_FRAMES])
        images = []
        with closing(parallel_map(partial(self._annotate, finders), kept)) as labelled:
            for image in labelled:
                images.append(image)
                _report(budget, f"Finding similar regions, frame {len(images)} of {len(kept)}")
                if len(images) >= _FEW_FRAMES and budget.elapsed() > began + seconds:
                    break
        if len(images) < _FEW_FRAMES:
            log.warning(
                "Frames in which the tracker was confident: only %d, which is few to learn from. "
                "Choose a --start from which the object stays in view for longer.",
                len(images),
            )
        images.sort(key=lambda image: image.source.name)
        return PseudoLabels(images, None if is_whole and len(images) == len(kept) else seconds)

    def _track(
        self, reservoir: FrameReservoir, budget: Budget, deadline: float
    ) -> tuple[list[TrackedFrame], bool]:
        """The sampled frames, and whether there was time to track the whole span."""
        footage = Footage(self.source, self.span.fps)
        frames = with_size_check(footage.frames(self.span.start, self.span.end), self._check_boxes)
        steps = track_boxes(frames, lambda _: self.boxes, partial(Tracker, fps=footage.fps))
        try:
            with closing(steps):
                for frame, tracks in steps:
                    reservoir.offer(frame, tracks)
                    _report(budget, f"Tracking, frame {frame.index}")
                    if budget.elapsed() > deadline:
                        log.warning(
                            "There was time to track only up to %.1f s of %s. For more, give a "
                            "longer --budget.",
                            *(frame.time, footage.name),
                        )
                        return reservoir.frames, False
        except BrokenFootageError as error:
            if not reservoir.frames:
                raise
            log.warning("%s", error)
        return reservoir.frames, True

    def _check_boxes(self, width: int, height: int) -> None:
        for box in self.boxes:
            check_typed_box(box, width, height)

    def _distractor_finders(self, kept: Sequence[TrackedFrame]) -> dict[str, DistractorFinder]:
        examples: dict[str, list[BoxedFrame]] = {name: [] for name in self.labels}
        for frame in kept:
            pixels = frame.pixels()
            for target in np.flatnonzero(frame.reliable):
                examples[self.labels[target]].append(BoxedFrame(pixels, frame.boxes[target]))
        return {name: DistractorFinder(own) for name, own in examples.items()}

    def _annotate(
        self, finders: dict[str, DistractorFinder], frame: TrackedFrame
    ) -> ImageAnnotations:
        """A frame's labels. Doubtful boxes and distractors are crowds, which training ignores."""
        pixels = frame.pixels()
        height, width, _ = pixels.shape
        boxes = geometry.clip(frame.boxes, width, height)
        rows = list(zip(boxes, self.labels, ~frame.reliable, strict=True))
        for name, finder in finders.items():
            like = frame.boxes[self.labels.index(name)]
            distractors = finder.others(pixels, like, boxes[frame.reliable])
            rows += [(box, name, True) for box in distractors]
        annotations = [
            Annotation(tuple(box.round(1).tolist()), name, crowd=bool(crowd))
            for box, name, crowd in rows
            if geometry.sizes(box.round(1)).min() > 0
        ]
        source = Source(frame.path, Path(frame.path.name))
        return ImageAnnotations(source, width, height, annotations, pseudo_labelled=True)


def _report(budget: Budget, activity: str) -> None:
    """Call the callback directly, since `Progress` estimates the pace of training alone."""
    if callback := budget.progress.callback:
        callback(activity, min(budget.elapsed() / budget.seconds, 1), budget.seconds_left())
