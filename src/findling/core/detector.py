"""The protocol that every detection method meets."""

from typing import TYPE_CHECKING, Protocol, runtime_checkable

from findling.arrays import Floats, Pixels
from findling.core.detections import Detections

if TYPE_CHECKING:
    from PIL.Image import Image

    from findling.core.modelfile import StateDict


class Detector(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def threshold(self) -> float:
        """The score that suits this detector."""

    @property
    def tile(self) -> int:
        """The side, in pixels, of the pieces that a larger picture is best cut into."""

    @property
    def rescales(self) -> bool:
        """Whether it resizes any picture to one size, and so must be shown pieces of `tile`."""

    def detect(self, picture: Pixels, threshold: float) -> Detections:
        """The objects that score `threshold` or more, best first.

        It looks for them at the magnification of its training pictures.
        The threshold only filters: it changes no box and no score. Threads may call this at once.
        """

    def to_state_dict(self) -> "StateDict":
        """All that the method's `restore` needs to rebuild this detector."""

    def visualise(self) -> "Image":
        """A picture of what the detector has learned."""


@runtime_checkable
class HeatDetector(Protocol):
    """A detector that can also say where each class is."""

    def heat(self, picture: Pixels) -> Floats:
        """(classes, rows, cols) from 0 to 1, on a grid that covers the whole picture."""
