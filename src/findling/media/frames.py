"""What every kind of footage yields, and the protocol that each kind meets."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from findling.core.arrays import Pixels
from findling.core.errors import FindlingError

DEFAULT_FPS = 30.0


@dataclass(frozen=True, eq=False)
class Frame:
    """One upright picture of some footage. All frames of the footage have the same size.

    Attributes:
        index: counted from 0 at the beginning of the footage, whatever span is being read.
        time: seconds since the first frame; it rises with every frame.
    """

    index: int
    time: float
    pixels: Pixels


Frames: TypeAlias = Generator[Frame, None, None]


def check_frame_rate(fps: float) -> None:
    if not 0 < fps < math.inf:
        raise FindlingError(f"The frame rate is {fps}. Give frames a second, above 0.")


def just_before(time: float, fps: float) -> float:
    """Containers and people round times to milliseconds, so a frame may seem a little early."""
    return time - min(1e-3, 0.1 / fps)


class Source(Protocol):
    name: str
    fps: float
    """Frames a second, on average."""
    duration: float | None

    def frames(self, start: float) -> Frames:
        """The frames from `start` seconds on."""


class BrokenFootageError(FindlingError):
    """The footage could not be read to its end. The frames that came before were good."""

    def __init__(self, name: str, index: int, time: float, cause: str) -> None:
        super().__init__(
            f"{name} breaks at frame {index}, {time:.2f} s in: {cause}. "
            "The results up to there are kept."
        )
