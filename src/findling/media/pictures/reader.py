"""The rule by which a model turns any picture into the pixels that it sees."""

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
from findling.media.pictures.depth import Levels, Scale, is_plain, own_scale, shades, to_rgb
from findling.media.pictures.loading import Picture, as_raster, is_deep
from findling.media.pictures.raster import Raster
from findling.runtime.parallel.threads import parallel_map

log = logging.getLogger(__name__)

_PLAIN = "uint8"
_MAX_LOOKS = 32  # Training pictures to decode for their levels.
_OTHER_DEPTH = 4.0  # Exposures seldom differ by this factor, and depths never by less.


class Exposure(NamedTuple):
    """The scale that suits the training pictures, and the level of their background."""

    black: float
    white: float
    floor: float

    @staticmethod
    def of(pictures: Sequence[Levels], floats: bool) -> "Exposure":
        lows, highs, floors = np.transpose(pictures)
        low = float(np.quantile(lows, 0.1, method="lower"))
        high = float(np.quantile(highs, 0.9, method="higher"))
        lit = np.abs(highs) >= abs(high) / _OTHER_DEPTH
        return Exposure(*Scale.spanning(low, high, floats), float(np.median(floors[lit])))

    def suits(self, levels: Levels) -> bool:
        """An empty field is dim too, but its background stays. At another depth, both ends move."""
        low, high, floor = levels
        slack, top = (self.white - self.black) / 2, max(abs(self.black), abs(self.white))
        peak = max(abs(low), abs(high))
        dim = peak < top / _OTHER_DEPTH and 0 < floor < self.floor / _OTHER_DEPTH
        bright = peak > 2 * top and floor > self.floor * _OTHER_DEPTH
        outside = low < high and (high < self.black - slack or low > self.white + slack)
        return not (dim or bright or outside)


@dataclass(frozen=True)
class PictureReader:
    """Call it with a picture to get upright 8-bit RGB.

    Attributes:
        channels: those to use, counted from 0. By default all, if there are up to three.
        depths: the types of the training pictures' values, where those are known.
        exposures: if they were deep, one for their colours or one for each separate channel.
    """

    channels: tuple[int, ...] = ()
    depths: tuple[str, ...] = ()
    exposures: tuple[Exposure, ...] = ()
    _reported: set[str] = field(default_factory=set, init=False, compare=False, repr=False)

    def __call__(self, picture: Picture) -> Pixels:
        raster = self._picked(as_raster(picture))
        depth = _depth(raster.values)
        if self.depths and depth not in self.depths:
            trained = " and ".join(self.depths)
            self._report(raster, f"holds {depth} values, but the training pictures held {trained}")
        if depth == _PLAIN or not self.depths:
            return to_rgb(raster)
        if not self.exposures:
            return to_rgb(raster, [_as_if_plain(group) for group in shades(raster)])
        raster = replace(raster, separate=raster.separate or len(self.exposures) > 1)
        groups = shades(raster)
        exposures = self.exposures * (len(groups) if len(self.exposures) == 1 else 1)
        if len(groups) == len(exposures) and all(
            map(Exposure.suits, exposures, map(Levels.of, groups))
        ):
            return to_rgb(raster, [Scale(black, white) for black, white, _ in exposures])
        self._report(raster, "has values unlike the training pictures', so it is scaled by itself")
        return to_rgb(raster)

    def fitted_to(self, paths: Sequence[Path]) -> Self:
        """With one scale for all pictures, so that a dim one stays dim.

        Only a few are decoded. Those that are damaged are left for the training to report.
        """
        kinds = dict(zip(paths, parallel_map(is_deep, paths), strict=True))
        plain, deep = ([path for path in kinds if kinds[path] == kind] for kind in (False, True))
        looks = [*plain[:1], *deep[:: math.ceil(len(deep) / _MAX_LOOKS) or 1]]
        seen = [look for found in parallel_map(self._look, looks) for look in found]
        depths = tuple(sorted({depth for depth, _ in seen} | ({_PLAIN} if plain else set())))
        shapes = Counter((depth, len(levels)) for depth, levels in seen if depth != _PLAIN)
        exposures: tuple[Exposure, ...] = ()
        for usual, _ in shapes.most_common(1):
            alike = [levels for depth, levels in seen if (depth, len(levels)) == usual]
            floats = usual[0].startswith("float")
            exposures = tuple(Exposure.of(own, floats) for own in zip(*alike, strict=True))
        return replace(self, depths=depths, exposures=exposures)

    def header(self) -> dict[str, Any]:
        return {"channels": self.channels, "depths": self.depths, "exposures": self.exposures}

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        exposures = tuple(Exposure(*exposure) for exposure in header["exposures"])
        return cls(tuple(header["channels"]), tuple(header["depths"]), exposures)

    def _look(self, path: Path) -> list[tuple[str, list[Levels]]]:
        """A picture's depth and levels, unless it is damaged."""
        try:
            raster = as_raster(path)
        except FindlingError:
            return []
        raster = self._picked(raster)
        return [(_depth(raster.values), [Levels.of(group) for group in shades(raster)])]

    def _picked(self, raster: Raster) -> Raster:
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

    def _report(self, raster: Raster, finding: str) -> None:
        if finding not in self._reported:
            self._reported.add(finding)
            log.warning("%s %s. Check the results for such pictures.", raster.name, finding)


def _depth(values: NDArray[Any]) -> str:
    return (
        _PLAIN if is_plain(values) else "float" if values.dtype.kind == "f" else values.dtype.name
    )


def _as_if_plain(values: NDArray[Any]) -> Scale:
    """8-bit pictures are never stretched, so nor is one that was only given another type."""
    low, high, _ = Levels.of(values)
    full = 1.0 if values.dtype.kind == "f" and high <= 1 else 255.0
    return Scale(0.0, full) if low >= 0 and full / 32 < high <= full else own_scale(values)
