"""How a model converts any picture to the 8-bit RGB that it takes."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from findling.arrays import Pixels
from findling.errors import FindlingError
from findling.media.pictures.depth import Levels, ValueRange, channel_groups, is_8bit, to_rgb
from findling.media.pictures.loading import Picture, as_raster, is_deep
from findling.media.pictures.raster import Raster
from findling.runtime.parallel.threads import parallel_map

log = logging.getLogger(__name__)

_8_BIT = "uint8"
_MAX_MEASURED = 32  # Training pictures that are decoded to measure their levels.
_DEPTH_RATIO = 4.0  # Exposures seldom differ by this factor, and depths never by less.


class Exposure(NamedTuple):
    """The scale that suits the training pictures, and the level of their background."""

    black: float
    white: float
    background: float

    @staticmethod
    def of(pictures: Sequence[Levels], floats: bool) -> "Exposure":
        lows, highs, backgrounds = np.transpose(pictures)
        low = float(np.quantile(lows, 0.1, method="lower"))
        high = float(np.quantile(highs, 0.9, method="higher"))
        lit = np.abs(highs) >= abs(high) / _DEPTH_RATIO
        return Exposure(*ValueRange.spanning(low, high, floats), float(np.median(backgrounds[lit])))

    def suits(self, levels: Levels) -> bool:
        """Whether a picture with these levels has the bit depth of the training pictures.

        An empty picture is dim too, but its background stays. At another depth, both ends move.
        """
        low, high, background = levels
        slack, top = (self.white - self.black) / 2, max(abs(self.black), abs(self.white))
        peak = max(abs(low), abs(high))
        dim = peak < top / _DEPTH_RATIO and 0 < background < self.background / _DEPTH_RATIO
        bright = peak > 2 * top and background > self.background * _DEPTH_RATIO
        outside = low < high and (high < self.black - slack or low > self.white + slack)
        return not (dim or bright or outside)


@dataclass(frozen=True)
class PictureReader:
    """Converts a picture to upright 8-bit RGB, when it is called with one.

    Attributes:
        channels: those to use, counted from 0. By default all, if there are up to three.
        depths: the types of the training pictures' values, where those are known.
        exposures: for 16-bit or float pictures, one for all colours or one a separate channel.
    """

    channels: tuple[int, ...] = ()
    depths: tuple[str, ...] = ()
    exposures: tuple[Exposure, ...] = ()
    _reported: set[str] = field(default_factory=set, init=False, compare=False, repr=False)

    def __call__(self, picture: Picture) -> Pixels:
        raster = self._select_channels(as_raster(picture))
        depth = _depth(raster.values)
        if self.depths and depth not in self.depths:
            trained = " and ".join(self.depths)
            self._report(raster, f"holds {depth} values, but the training pictures held {trained}")
        if depth == _8_BIT or not self.depths:
            return to_rgb(raster)
        if not self.exposures:
            return to_rgb(raster, [_unstretched(group) for group in channel_groups(raster)])
        raster = replace(raster, separate=raster.separate or len(self.exposures) > 1)
        groups = channel_groups(raster)
        exposures = self.exposures * (len(groups) if len(self.exposures) == 1 else 1)
        if len(groups) == len(exposures) and all(
            map(Exposure.suits, exposures, map(Levels.of, groups))
        ):
            return to_rgb(raster, [ValueRange(black, white) for black, white, _ in exposures])
        self._report(raster, "is unlike the training pictures in range, so it is scaled by itself")
        return to_rgb(raster)

    def fitted_to(self, paths: Sequence[Path]) -> Self:
        """A reader with one scale for all these pictures, so that a dim one stays dim.

        Only a few are decoded. Those that are damaged are left for the training to report.
        """
        flags = dict(zip(paths, parallel_map(is_deep, paths), strict=True))
        plain, deep = ([path for path in flags if flags[path] == flag] for flag in (False, True))
        chosen = [*plain[:1], *deep[:: math.ceil(len(deep) / _MAX_MEASURED) or 1]]
        measured = [item for found in parallel_map(self._measure, chosen) for item in found]
        depths = tuple(sorted({depth for depth, _ in measured} | ({_8_BIT} if plain else set())))
        shapes = Counter((depth, len(levels)) for depth, levels in measured if depth != _8_BIT)
        exposures: tuple[Exposure, ...] = ()
        for commonest, _ in shapes.most_common(1):
            alike = [levels for depth, levels in measured if (depth, len(levels)) == commonest]
            floats = commonest[0].startswith("float")
            exposures = tuple(Exposure.of(own, floats) for own in zip(*alike, strict=True))
        return replace(self, depths=depths, exposures=exposures)

    def header(self) -> dict[str, Any]:
        return {"channels": self.channels, "depths": self.depths, "exposures": self.exposures}

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        exposures = tuple(Exposure(*exposure) for exposure in header["exposures"])
        return cls(tuple(header["channels"]), tuple(header["depths"]), exposures)

    def _measure(self, path: Path) -> list[tuple[str, list[Levels]]]:
        """A picture's depth and levels, unless it is damaged."""
        try:
            raster = as_raster(path)
        except FindlingError:
            return []
        raster = self._select_channels(raster)
        return [(_depth(raster.values), [Levels.of(group) for group in channel_groups(raster)])]

    def _select_channels(self, raster: Raster) -> Raster:
        count = raster.values.shape[2]
        if not self.channels and raster.separate and count - raster.alpha > 3:
            raise FindlingError(
                f"{raster.name} has {count} channels, and a model sees up to three. Choose them, "
                "counting from 0, as in --set channels=0,2."
            )
        if not self.channels and not raster.separate and count - raster.alpha > 3:
            self._report(
                raster,
                "has a further band, such as infrared, that is left out rather than taken for "
                "transparency; --set channels= chooses other bands",
            )
        if not self.channels or count == len(self.channels) == 1:
            return raster
        if max(self.channels) >= count:
            raise FindlingError(
                f"{raster.name} has no channel {max(self.channels)}: it has {count}, counted "
                "from 0. Choose others with --set channels=."
            )
        separate = raster.separate or len(self.channels) == 2
        return Raster(raster.values[..., list(self.channels)], raster.name, separate=separate)

    def _report(self, raster: Raster, problem: str) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            log.warning("%s %s. Check the results for such pictures.", raster.name, problem)


def _depth(values: NDArray[Any]) -> str:
    name = "float" if values.dtype.kind == "f" else values.dtype.name
    return _8_BIT if is_8bit(values) else name


def _unstretched(values: NDArray[Any]) -> ValueRange:
    """The range for 8-bit values that were only given another type, which are not stretched."""
    low, high, _ = Levels.of(values)
    full = 1.0 if values.dtype.kind == "f" and high <= 1 else 255.0
    return ValueRange(0.0, full) if low >= 0 and full / 32 < high <= full else ValueRange.of(values)
