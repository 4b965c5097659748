"""What `workflow` needs of each network. Restoring one imports neither PyTorch nor pydantic."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from findling.core.modelfile import Contents
from findling.neural.detector import NetworkDetector
from findling.neural.extra import require_deep_extra
from findling.neural.heat import HeatmapDetector

if TYPE_CHECKING:
    from findling.data.dataset import Dataset
    from findling.neural.settings import NetworkSettings
    from findling.runtime.job import Job


@dataclass(frozen=True)
class NetworkMethod:
    """Its module in `networks` has a function `recipe`."""

    name: str
    detector: type[NetworkDetector] = NetworkDetector

    def parse_settings(self, values: Mapping[str, object]) -> "NetworkSettings":
        from findling.neural.settings import SETTINGS

        return SETTINGS[self.name].parse(values)

    def train(self, data: "Dataset", settings: "NetworkSettings", job: "Job") -> NetworkDetector:
        require_deep_extra(self.name)
        from findling.neural.training.trainer import train

        recipe = import_module(f"findling.neural.networks.{self.name}").recipe
        return train(recipe, self.detector, data, settings, job)

    def restore(self, contents: Contents) -> NetworkDetector:
        return self.detector.restore(contents)


finder = NetworkMethod("finder")
heatmap = NetworkMethod("heatmap", HeatmapDetector)
ssd = NetworkMethod("ssd")
yolo1 = NetworkMethod("yolo1")
yolo2 = NetworkMethod("yolo2")
