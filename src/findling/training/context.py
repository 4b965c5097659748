"""What a method's `train` is given besides its data and settings, and what it returns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from findling.core.detector import Detector
from findling.core.modelfile import StateDict
from findling.media.pictures.reader import PictureReader
from findling.runtime.budget import Budget
from findling.runtime.parallel.local import LOCAL, Pool
from findling.training.validation import Validation

Trained_co = TypeVar("Trained_co", bound=Detector, covariant=True)


class ReportProgress(Protocol):
    """Takes the activity and the fraction that is done, and from a network its step and loss."""

    def __call__(
        self, activity: str, done: float, step: int | None = None, loss: float | None = None
    ) -> None: ...


class SaveState(Protocol):
    """Writes a checkpoint if one is due, or with `force`. Only then does it call `state`."""

    def __call__(
        self, state: Callable[[], StateDict], validation: Validation, force: bool = False
    ) -> None: ...


@dataclass(frozen=True)
class TrainContext:
    """The services and inputs of one training. The defaults have no limit and keep nothing.

    Attributes:
        first_budget: the seconds of the run that began this training, which a resumed run may
            change. Whatever was sized to them must stay so.
        validation: as it stands at the start. The method returns it as it stands at the end.
        resumed: the state that was last given to `save`, if this run resumes another.
        initial: an earlier detector of the same method, whose weights training starts from.
        device: where a network trains: `cpu`, `cuda`, `mps`, or `auto` for the best there is.
        read: gives the pixels of a training picture, as the finished model will see them.
        pool: for the work that may be sent to a cluster.
    """

    seed: int = 0
    budget: Budget = field(default_factory=Budget)
    first_budget: float = math.inf
    report: ReportProgress = lambda activity, done, step=None, loss=None: None
    validation: Validation = field(default_factory=Validation)
    save: SaveState = lambda state, validation, force=False: None
    resumed: StateDict | None = None
    initial: Detector | None = None
    device: str = "auto"
    read: PictureReader = field(default_factory=PictureReader)
    pool: Pool = LOCAL


class TrainResult(NamedTuple, Generic[Trained_co]):
    """The finished detector, and the validation that was run on the way to it.

    Attributes:
        losses: pairs of a step and its training loss, in order, if the method has a loss.
        chosen: the values that it chose for settings which the user left out.
    """

    detector: Trained_co
    validation: Validation
    losses: Sequence[tuple[int, float]] = ()
    chosen: Mapping[str, object] = {}
