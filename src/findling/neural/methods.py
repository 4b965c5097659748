"""What `workflow` needs of each network. Restoring one imports neither PyTorch nor pydantic."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from findling.core.modelfile import StateDict
from findling.neural.extra import require_deep_extra
from findling.neural.inference.detector import NetworkDetector
from findling.neural.inference.heatmap import HeatmapDetector

if TYPE_CHECKING:
    from findling.data.dataset import Dataset
    from findling.neural.settings import NetworkSettings
    from findling.training.context import TrainContext, TrainResult


@dataclass(frozen=True)
class NetworkMethod:
    """A method that trains one network. Its `module` in `models` has a function `recipe`.

    If it `chooses_recipe` by trials, the module has a function `train` instead.
    """

    name: str
    module: str
    detector: type[NetworkDetector] = NetworkDetector
    chooses_recipe: bool = False
    uses_cluster, uses_pytorch = False, True

    def parse_settings(self, values: Mapping[str, object]) -> "NetworkSettings":
        from findling.neural.settings import SETTINGS

        return SETTINGS[self.name].parse(values)

    def train(
        self, data: "Dataset", settings: "NetworkSettings", ctx: "TrainContext"
    ) -> "TrainResult[NetworkDetector]":
        require_deep_extra(self.name)
        from findling.neural.training.devices import isolated_torch
        from findling.neural.training.trainer import Trainer

        module = import_module(f"findling.neural.models.{self.module}")
        trainer = Trainer(self.detector, data, settings, ctx)
        with isolated_torch(ctx.seed):
            if not self.chooses_recipe:
                return trainer.run(module.recipe(data, settings, ctx))
            result: TrainResult[NetworkDetector] = module.train(trainer, data, settings, ctx)
            return result

    def restore(self, contents: StateDict) -> NetworkDetector:
        return self.detector.restore(contents)


finder = NetworkMethod("finder", "finder.selection", chooses_recipe=True)
heatmap = NetworkMethod("heatmap", "heatmap", HeatmapDetector)
ssd = NetworkMethod("ssd", "ssd.network")
yolo1 = NetworkMethod("yolo1", "yolo.v1")
yolo2 = NetworkMethod("yolo2", "yolo.v2")
