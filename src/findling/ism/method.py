"""What `workflow` needs of this method. Training is imported late: detection must start fast."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from findling.ism.detector import ShapeDetector

if TYPE_CHECKING:
    from findling.core.detector import Detector
    from findling.data.dataset import Dataset
    from findling.ism.settings import IsmSettings
    from findling.training.context import TrainContext, TrainResult

restore = ShapeDetector.restore
uses_cluster, uses_pytorch = False, False


def parse_settings(values: Mapping[str, object]) -> "IsmSettings":
    from findling.ism.settings import IsmSettings

    return IsmSettings.parse(values)


def train(data: "Dataset", settings: "IsmSettings", ctx: "TrainContext") -> "TrainResult[Detector]":
    from findling.ism.training.trainer import train

    return train(data, settings, ctx)
