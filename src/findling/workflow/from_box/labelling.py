"""From boxes in one frame of some footage to labels for many of its frames."""

import logging
import os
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
from findling.data.reading.records import NAMELESS, Annotation
from findling.data.reading.repair import tidy_name
from findling.data.writing.records import ImageAnnotations
from findling.errors import FindlingError
from findling.media.addresses import as_source, is_camera
from findling.media.sources import Source, absolute, walk
from findling.media.video.footage import Footage, is_footage
from findling.media.video.frames import BrokenFootageError
from findling.runtime.job import Job
from findling.runtime.parallel.blas import one_blas_thread
from findling.runtime.parallel.threads import parallel_map
from findling.tracking.coordinates import check_typed_box
from findling.tracking.labelling.distractors import BoxedFrame, DistractorFinder
from findling.tracking.labelling.frame_selection import select_frames
from findling.tracking.labelling.reservoir import FrameReservoir, TrackedFrame
from findling.tracking.single.tracker import Tracker
from findling.workflow.tracking.loop import as_boxes, checked, hold_boxes
from findling.workflow.video.span import Span

log = logging.getLogger(__name__)

_MAX_FRAMES, _FEW_FRAMES = 40, 8
_EXAMPLE_FRAMES = 10
_TRACKING_SHARE = 0.6  # Of the time for labelling.


class Labelled(NamedTuple):
    pages: list[ImageAnnotations]
    cut_short_at: float | None
    """The seconds that it was given, if those were too few."""


@dataclass(frozen=True, eq=False)
class BoxedClip:
    """Some footage, and the boxes in the first frame of its span, each with a class."""

    source: Path
    boxes: Doubles
    labels: tuple[str, ...]
    span: Span

    @staticmethod
    def of(
        source: str | os.PathLike[str], box: ArrayLike, label: str | Sequence[str], span: Span
    ) -> "BoxedClip":
        """`label` is one name for all the boxes, or one for each."""
        boxes, path = as_boxes(box), as_source(source)
        names = [*map(tidy_name, [label] if isinstance(label, str) else label)] or [NAMELESS]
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
    def label(self, scratch: Path, job: Job, seconds: float) -> Labelled:
        """The frames to learn from, as files in `scratch`, within about so many `seconds`."""
        began = job.elapsed()
        shots, is_whole = self._track(
            FrameReservoir(scratch), job, began + _TRACKING_SHARE * seconds
        )
        shots = select_frames(shots, _MAX_FRAMES)
        kinds = self._kinds(shots[:_EXAMPLE_FRAMES])
        pages = []
        with closing(parallel_map(partial(self._page, kinds), shots)) as labelled:
            for page in labelled:
                pages.append(page)
                _report(job, f"Looking for look-alikes, frame {len(pages)} of {len(shots)}")
                if len(pages) >= _FEW_FRAMES and job.elapsed() > began + seconds:
                    break
        if len(pages) < _FEW_FRAMES:
            log.warning(
                "Frames in which the tracker was sure: only %d, which is few to learn from. "
                "Choose a --start from which the object stays in view for longer.",
                len(pages),
            )
        pages.sort(key=lambda page: page.source.name)
        return Labelled(pages, None if is_whole and len(pages) == len(shots) else seconds)

    def _track(
        self, album: FrameReservoir, job: Job, deadline: float
    ) -> tuple[list[TrackedFrame], bool]:
        """Also whether the time sufficed."""
        footage = Footage(self.source, self.span.fps)
        frames = checked(footage.frames(self.span.start, self.span.end), self._check_boxes)
        steps = hold_boxes(frames, lambda _: self.boxes, partial(Tracker, fps=footage.fps))
        try:
            with closing(steps):
                for frame, tracks in steps:
                    album.offer(frame, tracks)
                    _report(job, f"Tracking, frame {frame.index}")
                    if job.elapsed() > deadline:
                        log.warning(
                            "There was time to track only up to %.1f s of %s. For more, give a "
                            "longer --budget.",
                            *(frame.time, footage.name),
                        )
                        return album.shots, False
        except BrokenFootageError as error:
            if not album.shots:
                raise
            log.warning("%s", error)
        return album.shots, True

    def _check_boxes(self, width: int, height: int) -> None:
        for box in self.boxes:
            check_typed_box(box, width, height)

    def _kinds(self, shots: Sequence[TrackedFrame]) -> dict[str, DistractorFinder]:
        examples: dict[str, list[BoxedFrame]] = {name: [] for name in self.labels}
        for shot in shots:
            pixels = shot.pixels()
            for target in np.flatnonzero(shot.sure):
                examples[self.labels[target]].append(BoxedFrame(pixels, shot.boxes[target]))
        return {name: DistractorFinder(own) for name, own in examples.items()}

    def _page(self, kinds: dict[str, DistractorFinder], shot: TrackedFrame) -> ImageAnnotations:
        """A box in doubt, like a look-alike, is a crowd: neither an object nor background."""
        pixels = shot.pixels()
        height, width, _ = pixels.shape
        boxes = geometry.clip(shot.boxes, width, height)
        rows = list(zip(boxes, self.labels, ~shot.sure, strict=True))
        for name, kind in kinds.items():
            like = shot.boxes[self.labels.index(name)]
            rows += [(box, name, True) for box in kind.others(pixels, like, boxes[shot.sure])]
        marks = [
            Annotation(tuple(box.round(1).tolist()), name, crowd=bool(crowd))
            for box, name, crowd in rows
            if geometry.sizes(box.round(1)).min() > 0
        ]
        source = Source(shot.path, Path(shot.path.name))
        return ImageAnnotations(source, width, height, marks, tracked=True)


def _report(job: Job, doing: str) -> None:
    """Apart from the job's own reports, whose pace is that of training."""
    if job.progress:
        job.progress(doing, min(job.elapsed() / job.budget, 1), job.seconds_left())
