"""What to track and how: the checked arguments of `track`, and the loop that they call for."""

import math
import os
from collections.abc import Mapping
from functools import partial
from itertools import chain
from numbers import Integral, Real
from pathlib import Path

from numpy.typing import ArrayLike

from findling.arrays import Doubles, Pixels
from findling.core.arguments import PathLike, check_type
from findling.core.classes import ClassList, ClassSelection, Renaming
from findling.core.detections import check_threshold
from findling.errors import FindlingError, unknown_name
from findling.media.video.footage import Footage
from findling.media.video.frames import Frame, Frames
from findling.tracking.coordinates import as_boxes, check_line, check_typed_box
from findling.tracking.multi.settings import MultiSettings
from findling.tracking.multi.tracker import MultiTracker
from findling.tracking.single.redetection import Redetector
from findling.tracking.single.settings import SETTINGS, check_method
from findling.tracking.single.tracker import Tracker
from findling.workflow.model import loading
from findling.workflow.model.loading import ModelOrPath
from findling.workflow.model.model import Model
from findling.workflow.model.settings import SearchSettings
from findling.workflow.tracking.ground_truth import TrackGroundTruth
from findling.workflow.tracking.loop import Step, Steps, follow_detections, track_boxes
from findling.workflow.tracking.sources import DetectionSource, FileDetections, ModelDetections

_OPTIONS = {"box", "fps", "method", "threshold"}


class TrackRequest:
    """The arguments of `track` that hold for every source. `files` are those that it reads."""

    def __init__(
        self,
        box: ArrayLike,
        line: ArrayLike,
        model: ModelOrPath | None,
        detections: PathLike | None,
        truth: PathLike | None,
        method: str,
        detect_every: int,
        threshold: float | None,
        settings: Mapping[str, object],
        classes: ClassList = None,
        rename: Renaming = None,
    ) -> None:
        check_method(method)
        check_type("a model or its path", Model | str | os.PathLike | None, model=model)
        check_type("a path", str | os.PathLike | None, detections=detections, truth=truth)
        check_type("a whole number", Integral, detect_every=detect_every)
        check_type("a number", Real | None, threshold=threshold)
        self.method, self.detect_every, self.threshold = method, detect_every, threshold
        self.boxes, self.lines = as_boxes(box), as_boxes(line, "line")
        self.model, self.settings = open_model(model, method, settings)
        self.model = self.model and self.model.select_classes(classes, rename)
        self.selection = ClassSelection.of(classes, rename)
        self.detections = None if detections is None else Path(detections)
        self.truth = None if truth is None else TrackGroundTruth(Path(truth))
        model_path = None if isinstance(model, Model | None) else loading.model_file(Path(model))
        self.files = [Path(file) for file in (model_path, detections, truth) if file]
        self._check_combination()

    def _check_combination(self) -> None:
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
        if not detector and self.selection:
            raise FindlingError("--classes and --rename need --model or --detections.")
        if self.truth and self.truth.is_single and (self.follows_all or len(self.boxes) > 1):
            raise FindlingError(
                f"{self.truth.path} is the ground truth for one target. Follow one --box, "
                "or give a MOTChallenge file."
            )
        if self.model:
            check_threshold(self.threshold)
        elif self.threshold is not None and math.isnan(self.threshold):
            raise FindlingError("The threshold is NaN. Give a score on the file's own scale.")
        (MultiSettings if self.follows_all else SETTINGS[self.method]).parse(self.settings)

    @property
    def follows_all(self) -> bool:
        """Whether every object that is detected gets a track."""
        return bool(self.model or self.detections) and not len(self.boxes)

    def follow(self, footage: Footage, first: Frame, rest: Frames) -> Steps:
        """The steps, once the boxes, lines and files have been checked against the first frame."""
        height, width, _ = first.pixels.shape
        for box in self.boxes:
            check_typed_box(box, width, height)
        for line in self.lines:
            check_line(line, width, height)
        if self.truth:
            self.truth.fit_to(footage, width, height)
        frames = (frame for frame in chain([first], rest))
        if not self.follows_all:
            return self._follow_boxes(footage.fps, first, frames)
        source: DetectionSource
        if self.model:
            source = ModelDetections(self.model, self.threshold)
        else:
            assert self.detections
            source = FileDetections(
                self.detections, footage, width, height, self.threshold, self.selection
            )
        # Results from a camera are wanted now, not a few seconds late.
        settings = {"hindsight": 0, **self.settings} if footage.is_live else self.settings
        tracker = MultiTracker(footage.fps, source.threshold, self.method, **settings)
        if footage.is_live and tracker.settings.hindsight:
            raise FindlingError("A camera is tracked as it goes. Leave out the hindsight setting.")
        return follow_detections(frames, tracker, source, self.detect_every)

    def _follow_boxes(self, fps: float, first: Frame, frames: Frames) -> Steps:
        boxes, redetector = self.boxes, None
        if self.truth and not len(boxes):
            boxes = self.truth.boxes_in(first.index)
        if self.model:
            source = ModelDetections(self.model, self.threshold)
            redetector = partial(
                Redetector, find=source.find, threshold=source.threshold, every=self.detect_every
            )

        def start(pixels: Pixels, box: Doubles) -> Tracker:
            return Tracker(pixels, box, self.method, fps, **self.settings)

        results = track_boxes(frames, lambda _: boxes, start, redetector)
        return (Step(frame.index, frame.time, tracks, frame.pixels) for frame, tracks in results)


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
    own = loading.setting_names(Path(model))
    known = dict.fromkeys([*SETTINGS[method].model_fields, *MultiSettings.model_fields, *own])
    for name in settings.keys() - known.keys() - _OPTIONS:
        raise unknown_name("setting", name, known)
    loaded = loading.load(model, **{name: settings[name] for name in settings if name in own})
    return loaded, {name: settings[name] for name in settings if name not in own}
