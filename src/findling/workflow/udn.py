"""The method `udn`, which only scores windows, and so is handed a detector that proposes them."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from findling.arrays import Pixels
from findling.core.detections import Detections
from findling.core.detector import Detector
from findling.core.modelfile import StateDict
from findling.dpm import method as dpm
from findling.dpm.detector import PartDetector
from findling.errors import FindlingError
from findling.media.pictures.loading import fingerprint
from findling.neural.extra import require_deep_extra
from findling.neural.udn.detector import Proposer, Rescorer
from findling.runtime.validation import Validation
from findling.workflow.methods import find_method
from findling.workflow.model.model import load
from findling.workflow.scaling.training_sizes import TrainingSizes

if TYPE_CHECKING:
    from findling.data.dataset import Dataset
    from findling.neural.udn.mining import Propose
    from findling.neural.udn.settings import UdnSettings
    from findling.runtime.job import Job
    from findling.runtime.stages import Stages

log = logging.getLogger(__name__)

_PROPOSER_UNTIL = 0.3  # Of a budget.
_MAX_IOU = 0.5


def parse_settings(values: Mapping[str, object]) -> "UdnSettings":
    from findling.neural.udn.settings import UdnSettings

    return UdnSettings.parse(values)


def train(data: "Dataset", settings: "UdnSettings", job: "Job") -> Rescorer:
    require_deep_extra("udn")
    from findling.neural.udn import training

    return training.train(data, settings, job, partial(_proposer, data, settings))


def restore(contents: StateDict) -> Rescorer:
    return Rescorer.restore(contents, _restore_proposer)


def _restore_proposer(contents: StateDict) -> Proposer:
    method, header = contents.header["method"], contents.header["detector"]
    return Proposer(method, find_method(method).restore(StateDict(header, contents.arrays)))


def _proposer(
    data: "Dataset", settings: "UdnSettings", stages: "Stages"
) -> tuple[Proposer, "Propose"]:
    if settings.proposer:
        stored = stages.run("proposer", 0, partial(_borrowed, settings.proposer, data))
    else:
        stored = stages.run("proposer", _PROPOSER_UNTIL, partial(_learned, data, settings.mirror))
    proposer = _restore_proposer(stored)
    detector = proposer.detector
    training_sizes = TrainingSizes.of(data, detector)

    def propose(picture: Pixels) -> Detections:
        return training_sizes.tilings(detector, picture)[0].search(detector, picture, 0)

    return proposer, propose


def _learned(data: "Dataset", mirror: bool | None, job: "Job") -> StateDict:
    """A DPM of root filters. It never fits the held-out pictures, and so sits no exam itself."""
    held_out, job.exam = job.exam.held_out, Validation()
    others = tuple(sample for index, sample in enumerate(data) if index not in held_out)
    settings = dpm.parse_settings({"parts": 0, "mirror": mirror})
    detector = dpm.train(replace(data, samples=others), settings, job)
    return Proposer("dpm", _lenient(detector)).to_state_dict()


def _borrowed(path: Path, data: "Dataset", job: "Job") -> StateDict:
    """That of a model file. The pictures that it has fitted are of no use to the exam."""
    model, exam = load(path.expanduser()), job.exam
    if model.trained_on and model.read != job.read:
        raise FindlingError(
            f"The proposer {path} reads pictures in other channels or at other levels than this "
            "data needs. Train it on this data, or leave out the setting proposer."
        )
    if any(fingerprint(data.samples[index].path) in model.trained_on for index in exam.held_out):
        log.info("%s was trained on these pictures, so none can be held out from it.", path)
        exam.restore(StateDict({}, {}))
    if isinstance(model.detector, Rescorer):
        return model.detector.proposer.to_state_dict()
    return Proposer(model.method, _lenient(model.detector)).to_state_dict()


def _lenient(detector: Detector) -> Detector:
    """Of boxes that overlap, the network chooses better than a DPM does."""
    if not isinstance(detector, PartDetector):
        return detector
    kinds = (replace(k, nms_iou=_MAX_IOU, nms_ioa=1) for k in detector.kinds)
    return replace(detector, kinds=tuple(kinds))
