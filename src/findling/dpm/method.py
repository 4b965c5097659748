"""What `workflow` needs of this method. Training is imported late: detection must start fast."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from findling.dpm.detector import PartDetector

if TYPE_CHECKING:
    from findling.core.detector import Detector
    from findling.data.dataset import Dataset
    from findling.dpm.settings import DpmSettings
    from findling.training.context import TrainContext, TrainResult

restore = PartDetector.restore
uses_cluster, uses_pytorch = True, False


def parse_settings(values: Mapping[str, object]) -> "DpmSettings":
    from findling.dpm.settings import DpmSettings

    return DpmSettings.parse(values)


def train(data: "Dataset", settings: "DpmSettings", ctx: "TrainContext") -> "TrainResult[Detector]":
    from findling.dpm.training.trainer import train

    return train(data, settings, ctx)
