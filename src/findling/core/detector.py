"""The protocol that every detector meets, and the capabilities that some have besides."""

from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

from findling.arrays import Floats, Pixels
from findling.core.detections import Detections

if TYPE_CHECKING:
    from PIL.Image import Image

    from findling.core.modelfile import StateDict


class Detector(Protocol):
    """What every method trains: a function from pixels to `Detections`, which can be stored."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def threshold(self) -> float:
        """The lowest score that counts as a detection by default."""

    @property
    def tile(self) -> int:
        """The side, in pixels, of the tiles that a larger picture is best cut into."""

    @property
    def rescales(self) -> bool:
        """Whether it resizes any picture to one size, and so must be given tiles of just `tile`."""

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


@runtime_checkable
class CascadeDetector(Detector, Protocol):
    """A detector that can prune its search. It then finds a little more at a lower threshold."""

    @property
    def has_cascade(self) -> bool: ...

    @property
    def cascade_threshold(self) -> float | None:
        """A threshold at which the cascade saves time, if the detector can name one."""

    def prunes_at(self, threshold: float) -> bool: ...

    def with_cascade(self, on: bool) -> Self:
        """A copy that prunes, or one that searches exactly."""


@runtime_checkable
class ExportableDetector(Protocol):
    """A detector that other programs can run, from files that end in one of `export_formats`."""

    @property
    def export_formats(self) -> tuple[str, ...]: ...


@runtime_checkable
class HighRecallDetector(Protocol):
    """A detector whose imported files hold a threshold for full recall, too low for tracking."""

    @property
    def min_tracking_threshold(self) -> float: ...
