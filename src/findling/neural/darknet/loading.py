"""Opening a Darknet network, to be run the way that the program which trained it would."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, field_validator

from findling.core.settings import Settings
from findling.neural.darknet.cfg import Section, parse_cfg, read_cfg
from findling.neural.darknet.companions import class_names, find_cfg, find_weights
from findling.neural.darknet.detector import DarknetDetector
from findling.neural.darknet.network import LONGEST_SIDE, build, input_size
from findling.neural.darknet.runner import DarknetRunner
from findling.neural.darknet.weights import Version, read_version, read_weights
from findling.neural.inference.preprocess import Fitting

Fit = Literal["stretch", "letterbox"]
_Side = Annotated[int, Field(ge=1, le=LONGEST_SIDE)]
_FORK_OPTIONS = {"iou_loss", "mosaic", "new_coords", "nms_kind", "scale_x_y"}


class DarknetSettings(Settings):
    cfg: Path | None = None
    weights: Path | None = None
    names: Path | tuple[str, ...] | None = None
    size: tuple[_Side, _Side] | None = None
    fit: Fit | None = None
    winograd: bool = True

    @field_validator("size", mode="before")
    @classmethod
    def _width_and_height(cls, size: object) -> object:
        if not isinstance(size, str | int):
            return size
        sides = re.split(r"\s*[x,]\s*", str(size).lower())
        return sides * 2 if len(sides) == 1 else sides


class _Habits(NamedTuple):
    fit: Fit
    threshold: float
    nms_iou: float


def load_darknet(path: Path, settings: Mapping[str, object]) -> DarknetDetector:
    """`path` is the cfg or the weights."""
    chosen = DarknetSettings.parse(settings)
    is_cfg = path.suffix.lower() == ".cfg"
    cfg = chosen.cfg or (path if is_cfg else find_cfg(path))
    sections = parse_cfg(read_cfg(cfg), str(cfg))
    network = build(sections, _size(sections, chosen.size))
    weights = chosen.weights or (find_weights(path) if is_cfg else path)
    habits = _habits(sections, read_version(weights))
    classes = class_names(chosen.names, network.class_count, cfg, weights)
    runner = DarknetRunner(network, read_weights(weights, network.blocks, cfg), chosen.winograd)
    fitting = Fitting(chosen.fit or habits.fit, network.size, darknet=True)
    return DarknetDetector(classes, runner, fitting, habits.threshold, habits.nms_iou)


def _size(sections: Sequence[Section], wanted: tuple[int, int] | None) -> tuple[int, int]:
    width, height = own = input_size(sections[0])
    for section in sections:
        if wanted not in (None, own) and section.kind in ("connected", "crop", "local"):
            raise section.error(
                f"this layer ties the network to {width} x {height}. Leave out the setting `size`."
            )
    return wanted or own


def _habits(sections: Sequence[Section], version: Version) -> _Habits:
    """Redmon's Darknet letterboxes from v2 on. Bochkovskiy's fork, which trains v4, stretches."""
    if any(section.kind == "detection" for section in sections):
        return _Habits("stretch", 0.2, 0.4)
    # Only the fork writes a revision, and only it knows these options.
    if version.revision or any(_FORK_OPTIONS & section.options.keys() for section in sections):
        return _Habits("letterbox" if sections[0].flag("letter_box") else "stretch", 0.25, 0.45)
    return _Habits("letterbox", 0.5, 0.45)
