"""What a new model learns from its training pictures, whatever its method."""

from collections.abc import Mapping
from typing import Any

from findling.core.detector import Detector
from findling.data.dataset import Dataset
from findling.media.pictures.reader import PictureReader
from findling.runtime.job import Job
from findling.workflow.model.model import Model
from findling.workflow.model.settings import ReadingSettings
from findling.workflow.scaling.training_sizes import TrainingSizes


def prepare(data: Dataset, settings: Mapping[str, object], job: Job) -> dict[str, object]:
    """Before training: choose how `job` reads pictures. Returns the method's own settings."""
    ours, others = ReadingSettings.split(settings)
    job.read = PictureReader(ours.channels).fitted_to([sample.path for sample in data])
    if ours.channels:
        job.identity["channels"] = str(ours.channels)
    return others


def assemble(method: str, detector: Detector, data: Dataset, job: Job, **fields: Any) -> Model:
    """After training: a model that reads and frames pictures as suits `data`.

    `fields` are any others of `Model`.
    """
    training_sizes = TrainingSizes.of(data, detector)
    return Model(method, detector, read=job.read, training_sizes=training_sizes, **fields)
