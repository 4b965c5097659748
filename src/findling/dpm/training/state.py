"""What passes from one step of training to the next, and its form in a checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

from findling.core.modelfile import StateDict
from findling.dpm.training.class_state import ClassState
from findling.dpm.training.margin_calibration import MarginScale
from findling.dpm.training.mixture import Star
from findling.dpm.training.svm.cache import FeatureCache


@dataclass(frozen=True)
class TrainingState:
    """The state of all classes, and how far the schedule has come.

    Attributes:
        cursor: where the next round of mining starts.
        converged: the name of a stage whose other steps are not needed.
        scale: that of the model that was validated, once it is.
    """

    classes: tuple[ClassState, ...]
    cursor: int = 0
    converged: str = ""
    scale: MarginScale | None = None

    def to_state_dict(self, **extras: object) -> StateDict:
        """The contents of a checkpoint, with `extras` in its header."""
        arrays: dict[str, Any] = {}
        classes = []
        for index, state in enumerate(self.classes):
            stars = state.mixture.stars
            for number, (star, examples) in enumerate(zip(stars, state.cache, strict=True)):
                columns = vars(examples) | {"anchors": star.anchors, "weights": star.weights}
                arrays |= {f"{index}.{number}.{name}": column for name, column in columns.items()}
            shapes = [(star.rows, star.cols, star.part_side) for star in stars]
            classes.append({"mirrored": state.mixture.mirrored, "stars": shapes})
        header = {"cursor": self.cursor, "settled": self.converged, "scale": self.scale}
        return StateDict(extras | header | {"pupils": classes}, arrays)

    def resumed(self, contents: StateDict) -> Self:
        """The state in a checkpoint. What follows from the data comes from this, the first one."""
        header, arrays = contents.header, contents.arrays
        classes = []
        for index, (state, stored) in enumerate(zip(self.classes, header["pupils"], strict=True)):
            stars, cache = [], []
            for number, (rows, cols, side) in enumerate(stored["stars"]):
                at = f"{index}.{number}."
                stars.append(Star(rows, cols, side, arrays[at + "anchors"], arrays[at + "weights"]))
                cache.append(FeatureCache(*(arrays[at + f.name] for f in fields(FeatureCache))))
            mixture = replace(state.mixture, stars=tuple(stars), mirrored=stored["mirrored"])
            classes.append(replace(state, mixture=mixture, cache=tuple(cache)))
        scale = MarginScale(*header["scale"]) if header.get("scale") else None
        return type(self)(tuple(classes), header["cursor"], header["settled"], scale)


class TrainingStep(NamedTuple):
    """A step of a schedule. It searches about so many `images`, at `cost` times that of roots."""

    stage: str
    images: float
    cost: float
    run: Callable[[TrainingState], TrainingState]
