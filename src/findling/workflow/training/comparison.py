"""The result of comparing methods."""

from dataclasses import asdict, dataclass, field
from typing import Any

from findling.workflow.evaluation.results import EvaluationDetails
from findling.workflow.model.model import Model


@dataclass(frozen=True)
class ComparisonEntry:
    """One method's row. Its metrics are None if it failed, and `remark` then says why.

    Attributes:
        method: The method's name.
        train_seconds: The training time, without the time to import PyTorch.
        ap50: As in `Evaluation`, on the validation pictures. So are `ap`, `f1` and `count_error`.
        detect_ms: The median time to search a decoded picture, at the model's threshold.
        megabytes: The size of the model's arrays.
        remark: Why the method failed, or that the budget cut it short.
    """

    method: str
    train_seconds: float
    ap50: float | None = None
    ap: float | None = None
    f1: float | None = None
    count_error: float | None = None
    detect_ms: float | None = None
    megabytes: float | None = None
    remark: str = ""


@dataclass(frozen=True)
class Comparison:
    """Methods that were trained on the same pictures, ranked by their AP50 on held-out ones.

    Attributes:
        entries: One row for each method, best first.
        pictures: The number of validation (held-out) pictures.
        objects: The number of objects in them.

    Examples:
        >>> comparison = findling.compare("labels.json", ["dpm"], parts=0)
        >>> comparison.entries[0].method, comparison.winner.classes
        ('dpm', ('cell',))
    """

    entries: tuple[ComparisonEntry, ...]
    pictures: int
    objects: int
    reviews: dict[str, EvaluationDetails] = field(repr=False)

    @property
    def winner(self) -> Model:
        """The best method's model, which has gone on to learn from all the pictures."""
        return self.reviews[self.entries[0].method].model

    def summary(self) -> dict[str, Any]:
        """The comparison as plain values.

        Returns:
            What `findling compare --json` prints: `winner`, `pictures`, `objects` and `entries`.
        """
        sizes = {"pictures": self.pictures, "objects": self.objects}
        return {"winner": self.winner.method, **sizes, "entries": [*map(asdict, self.entries)]}
