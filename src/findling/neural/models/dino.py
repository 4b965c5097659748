"""A vision transformer's reading of each whole picture, of which a view gets its own part.

The transformer costs as much for one picture as the backbone does for forty views. So it reads a
picture once or, given time, in a few poses, and the nearest reading is moved with the view.
"""

import logging
import math
import tempfile
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from findling.arrays import Doubles
from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.neural.augment.sample import View, cell_centres
from findling.neural.inference.preprocess import Fitting
from findling.neural.inference.session import INPUT, Runner, load_runtime
from findling.neural.models.backbones import Standardised, freeze, timm_model, to_graph
from findling.neural.models.dino_views import COST, Pose
from findling.neural.settings import ContextSettings
from findling.neural.training.input_scale import Scale
from findling.neural.training.to_onnx import join, trace
from findling.training.context import TrainContext

TRANSFORMER = "vit_small_patch14_dinov2.lvd142m"
STRIDE = 16
_PATCH = 14
_STEADY_SPREAD = 0.18
_DROPPED = 0.3
_PATCHES_A_SECOND = 1750  # On one core of an ordinary processor.
_PATCHES_A_SMALL_OBJECT = 2  # Across it.
_MIN_PATCHES, _USUAL_PATCHES, _MAX_PATCHES = 140, 256, 850
_MAX_KEPT_PATCHES, _KEPT = 1e6, torch.float16
_MAX_SPAN, _MAX_ACROSS = 48, 56  # Attention costs the fourth power of the patches across.
_SHARE_OF_BUDGET, _SECONDS_TO_START = 0.26, 6
_SECONDS_BEFORE_POSES = 60  # These are better spent on steps.


class Patches(nn.Module):
    """A plain transformer of timm, from pixels to a map of its last layer's patches."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> list[Tensor]:
        model = self.model
        x = model.patch_embed.proj(pixels)
        places = model.pos_embed[:, 1:].transpose(1, 2).reshape(1, -1, *model.patch_embed.grid_size)
        x = x + functional.interpolate(places, x.shape[2:], mode="bilinear")
        tokens = torch.cat(
            [model.cls_token + model.pos_embed[:, :1], x.flatten(2).transpose(1, 2)], dim=1
        )
        return [model.norm(model.blocks(tokens))[:, 1:].transpose(1, 2).reshape(x.shape)]


class Shrink(nn.Module):
    """Resizes the input so that a patch covers about `span` of its pixels each way."""

    def __init__(self, span: int) -> None:
        super().__init__()
        self._span = span

    def forward(self, pixels: Tensor) -> Tensor:
        size = [(side + self._span * 2 // 3) // self._span * _PATCH for side in pixels.shape[2:]]
        shrunken: Tensor = functional.interpolate(pixels, size, mode="bilinear")
        return shrunken


def choose_context(
    data: Dataset,
    scale: Scale,
    fitting: Fitting,
    settings: ContextSettings,
    ctx: TrainContext,
    posed: bool = False,
) -> "Context | None":
    """Objects of one clip, or of one size before a fixed camera, look alike. They gain nothing."""
    varied = scale.spread >= _STEADY_SPREAD and not data.is_pseudo_labelled
    name = settings.context or (TRANSFORMER if varied else "none")
    if name == "none":
        return None
    if settings.is_frozen and (span := _affordable_span(scale, ctx.first_budget)):
        plain = len(data) * (scale.fitting.size[0] / span) ** 2
        posed &= COST * plain <= _affordable_patches(ctx.first_budget - _SECONDS_BEFORE_POSES)
        return Context(name, span, posed, data, fitting, ctx)
    if settings.context:
        raise FindlingError(
            f"The context {name} needs a frozen backbone, pictures that are not tiled, and time to "
            "read them all. Give a longer budget, or leave the setting out."
        )
    return None


def _affordable_patches(budget: float) -> float:
    """On two cores, over all pictures and poses."""
    seconds = _SHARE_OF_BUDGET * (budget - _SECONDS_TO_START)
    return min(2 * _PATCHES_A_SECOND * seconds, _MAX_KEPT_PATCHES)


def _affordable_span(scale: Scale, budget: float) -> int | None:
    """The pixels of the input to a patch, if two cores can read every picture finely enough."""
    side = scale.fitting.size[0]
    wanted = (side * _PATCHES_A_SMALL_OBJECT / scale.extent(20)) ** 2
    affordable = _affordable_patches(budget) / len(scale.zooms)
    patches = min(max(wanted, _USUAL_PATCHES), _MAX_PATCHES, affordable)
    if patches < _MIN_PATCHES:
        return None
    span = max(round(side / math.sqrt(patches)), _PATCH)
    return span if span <= _MAX_SPAN and scale.largest_picture / span <= _MAX_ACROSS else None


class Context:
    """`graph` takes the network's input to the map `context`, of so many `channels`.

    It takes about so many `seconds` of one core. The maps of all pictures come to about `nbytes`.
    """

    def __init__(
        self, name: str, span: int, posed: bool, data: Dataset, fitting: Fitting, ctx: TrainContext
    ) -> None:
        transformer = freeze(name, _quantised_transformer, ctx)
        assert transformer.frozen
        graph = trace(Shrink(span), {INPUT: torch.zeros(1, 3, 64, 64)}, ["shrunken"])
        graph = join(graph, onnx.load_from_string(transformer.frozen.graph), "context")
        self.channels, self.graph = transformer.channels[0], graph
        patches = (fitting.size[0] / span) ** 2
        self.seconds = patches / _PATCHES_A_SECOND
        self.nbytes = len(data) * patches * (COST if posed else 1) * self.channels * _KEPT.itemsize
        self._runner = Runner(graph.SerializeToString())
        self._data, self._fitting, self._read = data, fitting, ctx.read
        self._span, self._posed = span, posed
        self._maps: dict[tuple[int, Pose], Tensor] = {}
        self._locks: dict[tuple[int, Pose], threading.Lock] = defaultdict(threading.Lock)

    def _nearest_reading(self, index: int, steps: Doubles) -> Tensor:
        sample = self._data.samples[index]
        size = sample.width, sample.height
        zooms = np.divide(self._fitting.place(*size)[2:], size)
        key = index, Pose.nearest(steps * zooms) if self._posed else Pose()
        with self._locks[key]:
            if key not in self._maps:
                self._maps[key] = self._read_picture(*key)
        return self._maps[key]

    def _read_picture(self, index: int, pose: Pose) -> Tensor:
        try:
            pixels = self._fitting.prepare(self._read(self._data.samples[index].path))
        except FindlingError:  # The augmenter reports it, and shows a blank.
            return torch.zeros(1, self.channels, 1, 1)
        posed = pose.strike(torch.from_numpy(pixels), self._span)
        features = pose.flip(torch.from_numpy(self._runner(posed.numpy())[0]))
        return features.to(_KEPT, memory_format=torch.channels_last)

    def of_view(self, view: View, random: np.random.Generator) -> Tensor:
        """(channels, rows, cols) at `STRIDE`. Some channels are off, as all else stays the same."""
        cells = view.planes.shape[1] // STRIDE
        points = cell_centres(cells, STRIDE)
        features = torch.empty(cells * cells, self.channels)
        for picture, place, grid in view.layers:
            covered = np.flatnonzero(((points >= place[:2]) & (points <= place[2:])).all(axis=1))
            sample = self._data.samples[picture]
            in_picture = grid[0] + (points[covered] - place[:2]) @ grid[1:]
            shares = in_picture / (sample.width, sample.height)
            spots = torch.tensor(2 * shares - 1, dtype=torch.float32)[None, None]
            reading = self._nearest_reading(picture, grid[1:]).float()
            sampled = functional.grid_sample(
                reading, spots, padding_mode="border", align_corners=False
            )
            features[covered] = sampled[0, :, 0].T
        features *= torch.from_numpy(random.random(self.channels) > _DROPPED) / (1 - _DROPPED)
        return features.T.reshape(-1, cells, cells)


def _quantised_transformer(name: str) -> onnx.ModelProto:
    """With 8-bit weights, which make it a quarter of the size and half as fast again."""
    load_runtime()
    from onnxruntime.quantization import quantize_dynamic
    from timm.models import VisionTransformer

    model = timm_model(name, TRANSFORMER)
    if not (
        isinstance(model, VisionTransformer)
        and model.patch_embed.patch_size == (_PATCH, _PATCH)
        and model.num_prefix_tokens == 1
        and not model.no_embed_class
    ):
        raise FindlingError(
            f"The context {name} is not a DINOv2 without registers, such as {TRANSFORMER}."
        )
    layers = Standardised.for_timm(Patches(model), model)
    graph = to_graph(layers, "shrunken", ["context"], 4 * _PATCH)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.onnx")
        quieted = logging.root.manager.disable
        logging.disable(logging.WARNING)  # It gives advice through the root logger.
        try:
            # Seven bits, since full-range products overflow on processors without VNNI.
            quantize_dynamic(graph, path, ["MatMul"], per_channel=True, reduce_range=True)
        finally:
            logging.disable(quieted)
        return onnx.load(path)
