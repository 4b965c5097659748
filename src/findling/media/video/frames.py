"""What every kind of footage yields, and the protocol that each kind meets."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from findling.arrays import Pixels
from findling.errors import FindlingError
from findling.media.pictures.depth import to_rgb
from findling.media.pictures.raster import Raster

DEFAULT_FPS = 30.0


@dataclass(frozen=True, eq=False)
class Frame:
    """One upright picture of some footage. All frames of the footage have the same size.

    Attributes:
        index: counted from 0 at the beginning of the footage, whatever span is being read.
        time: seconds since the first frame; it rises with every frame.
        raster: the values behind the pixels, for a picture, a stack, or grey video over 8 bits.
        damaged: whether part of it is missing, or the frames just before it are.
    """

    index: int
    time: float
    pixels: Pixels
    raster: Raster | None = None
    damaged: bool = False

    @staticmethod
    def of(index: int, time: float, raster: Raster) -> "Frame":
        return Frame(index, time, to_rgb(raster), raster)

    @property
    def picture(self) -> Raster | Pixels:
        """What to give a model, which picks channels and scales values by its own rule."""
        return self.raster or self.pixels


Frames: TypeAlias = Generator[Frame, None, None]


def check_frame_rate(fps: float) -> None:
    if not 0 < fps < math.inf:
        raise FindlingError(f"The frame rate is {fps}. Give frames a second, above 0.")


def just_before(time: float, fps: float) -> float:
    """Containers and people round times to milliseconds, so a frame may seem a little early."""
    return time - min(1e-3, 0.1 / fps)


class FrameSource(Protocol):
    name: str
    fps: float
    """Frames a second, on average."""
    duration: float | None

    def frames(self, start: float) -> Frames:
        """The frames from `start` seconds on."""


class BrokenFootageError(FindlingError):
    """The footage could not be read to its end. The frames that came before were good."""

    def __init__(self, name: str, index: int, time: float, cause: str) -> None:
        self.index = index
        super().__init__(
            f"{name} breaks at frame {index}, {time:.2f} s in: {cause}. "
            "The results up to there are kept."
        )


class DamagedFootageError(BrokenFootageError):
    """The footage was read to its end, but frames within it are missing or garbled."""

    def __init__(self, name: str, index: int, time: float, lost: int) -> None:
        self.index = index
        FindlingError.__init__(
            self,
            f"{name} is damaged, first at frame {index}, {time:.2f} s in. Frames lost: {lost}. "
            "The others keep their numbers and their results are kept, but those just after "
            "the damage may be garbled. Copy it again, or choose a span with --start and --end.",
        )
