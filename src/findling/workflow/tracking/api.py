"""Following targets through footage: given boxes, a model's finds, or those in a file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Doubles, Pixels
from findling.errors import FindlingError, unknown_name
from findling.media.video.footage import Footage
from findling.media.video.frames import Frame, Frames
from findling.runtime.job import Job
from findling.tracking.coordinates import check_line, check_typed_box
from findling.tracking.multi.settings import MultiSettings
from findling.tracking.multi.tracker import MultiTracker
from findling.tracking.single.redetection import Redetector
from findling.tracking.single.tracker import METHODS, Tracker, check_method
from findling.workflow.model import model as models
from findling.workflow.model.model import Model, ModelOrPath
from findling.workflow.model.settings import SearchSettings
from findling.workflow.tracking.ground_truth import TrackGroundTruth
from findling.workflow.tracking.loop import (
    Steps,
    as_boxes,
    as_steps,
    checked,
    follow_detections,
    hold_boxes,
)
from findling.workflow.tracking.sources import DetectionSource, FileDetections, ModelDetections
from findling.workflow.video.span import SourcePosition, Span, play

_OPTIONS = {"box", "fps", "method", "threshold"}


@dataclass(frozen=True, eq=False)
class TrackRequest:
    """What to follow, and how. With no boxes, model or detections, the truth's first boxes.

    With both boxes and a model, the boxes are followed, and the model finds those that get lost.
    `lines` are those whose crossings will be counted.
    """

    boxes: Doubles = field(default_factory=lambda: np.empty((0, 4)))
    model: Model | None = None
    detections: Path | None = None
    truth: TrackGroundTruth | None = None
    method: str = "auto"
    detect_every: int = 1
    threshold: float | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    lines: Doubles = field(default_factory=lambda: np.empty((0, 4)))

    def __post_init__(self) -> None:
        given = bool(len(self.boxes) or self.model) + (self.detections is not None)
        if given > 1 or not (given or self.truth):
            raise FindlingError(
                "Say what to follow with --box, --model or both, or else with --detections. "
                "`findling show VIDEO -o frame.png` gives a grid to read a box from."
            )
        for name in self.settings.keys() & _OPTIONS:
            raise FindlingError(f"{name} is an option, not a setting. Give it as --{name}.")
        if self.detect_every < 1:
            raise FindlingError(f"--detect-every is {self.detect_every}. Give 1 or more.")
        detector = self.model or self.detections
        if not detector and (self.detect_every > 1 or self.threshold is not None):
            raise FindlingError("--detect-every and --threshold need --model or --detections.")
        if self.truth and self.truth.is_single and (self.follows_all or len(self.boxes) > 1):
            raise FindlingError(
                f"{self.truth.path} is the truth for one target. Follow one --box, "
                "or give a MOTChallenge file."
            )

    @property
    def follows_all(self) -> bool:
        """Whether every object that is detected gets a track."""
        return bool(self.model or self.detections) and not len(self.boxes)

    def follow(self, footage: Footage, frames: Frames) -> Steps:
        frames = checked(frames, partial(self._check_fit, footage))
        if not self.follows_all:
            start = partial(self._tracker, footage.fps)
            watch = self._lookout if self.model else None
            return as_steps(hold_boxes(frames, self._first_boxes, start, watch))
        finder = self._finder(footage)
        # Results from a camera are wanted now, not a few seconds late.
        settings = {"hindsight": 0, **self.settings} if footage.is_live else self.settings
        tracker = MultiTracker(footage.fps, finder.threshold, self.method, **settings)
        if footage.is_live and tracker.settings.hindsight:
            raise FindlingError("A camera is tracked as it goes. Leave out the hindsight setting.")
        return follow_detections(frames, tracker, finder, self.detect_every)

    def _check_fit(self, footage: Footage, width: int, height: int) -> None:
        for box in self.boxes:
            check_typed_box(box, width, height)
        for line in self.lines:
            check_line(line, width, height)
        if self.truth:
            self.truth.fit_to(footage, width, height)

    def _tracker(self, fps: float, first: Pixels, box: Doubles) -> Tracker:
        return Tracker(first, box, self.method, fps, **self.settings)

    def _first_boxes(self, frame: Frame) -> Doubles:
        return (
            self.truth.boxes_in(frame.index) if self.truth and not self.boxes.size else self.boxes
        )

    def _lookout(self, trackers: list[Tracker], first: Frame) -> Redetector:
        assert self.model
        finder = ModelDetections.of(self.model, self.threshold)
        return Redetector(trackers, first, finder.find, finder.threshold, self.detect_every)

    def _finder(self, footage: Footage) -> DetectionSource:
        if self.model is None:
            assert self.detections
            return FileDetections(self.detections, footage, self.threshold)
        return ModelDetections.of(self.model, self.threshold)


def open_model(
    model: ModelOrPath | None, method: str, settings: Mapping[str, object]
) -> tuple[Model | None, Mapping[str, object]]:
    """The model, opened with the settings that are its own, and those left for the tracker."""
    if not isinstance(model, str | os.PathLike):
        for name in settings.keys() & SearchSettings.model_fields.keys():
            raise FindlingError(
                f"{name} is a setting of a model. Name a model file, or give it to findling.load."
            )
        return model, settings
    check_method(method)
    own = models.setting_names(Path(model))
    known = dict.fromkeys([*METHODS[method][1].model_fields, *MultiSettings.model_fields, *own])
    for name in settings.keys() - known.keys() - _OPTIONS:
        raise unknown_name("setting", name, known)
    loaded = models.load(model, **{name: settings[name] for name in settings if name in own})
    return loaded, {name: settings[name] for name in settings if name not in own}


def track(
    source: str | os.PathLike[str],
    *,
    box: ArrayLike = (),
    model: ModelOrPath | None = None,
    detections: str | os.PathLike[str] | None = None,
    method: str = "auto",
    detect_every: int = 1,
    threshold: float | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    fps: float | None = None,
    **settings: object,
) -> Steps:
    """Follow targets through a video, a folder of frames or a camera. Yields a step a frame.

    Give `box` (`x1, y1, x2, y2`, or a list of them), `model` or `detections`. Beside a `box`, a
    `model` finds the target again when it is lost. `settings` are the tracker's, and the model's
    if it is given as a path. Footage that breaks midway raises a `FindlingError` after its last
    good step.
    """
    file = None if detections is None else Path(detections)
    model, left = open_model(model, method, settings)
    quarry = TrackRequest(as_boxes(box), model, file, None, method, detect_every, threshold, left)
    span, footage = Span.of(start, end, fps), Footage(source, fps)
    return quarry.follow(footage, play(footage, span, Job(), SourcePosition()))
