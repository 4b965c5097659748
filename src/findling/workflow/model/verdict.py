"""The summary of a model's validation: how far to trust it, and how to make it better."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

CONFIDENCE = 0.9

_MAX_NAMED_CLASSES = 8


@dataclass(frozen=True)
class Estimate:
    """A measured fraction, with its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True)
class Verdict:
    """How far to trust a trained model, measured on validation (held-out) pictures.

    `Model.verdict` holds it, and printing it gives the text that `findling train` shows.

    Attributes:
        method: the method that was trained.
        reason: why `auto` chose that method.
        threshold: the model's threshold.
        goal: what the threshold was chosen for.
        pictures: the number of validation pictures.
        objects: the number of objects in them.
        precision: as in `Evaluation`. It has a `value`, and a 90% confidence interval from `low`
            to `high`. It is None if it was not measured.
        recall: in the same form.
        count_error: in the same form.
        scarce: the number of boxes of each class that has too few.
        remarks: why nothing was measured, or why the goal was missed.
        advice: whether more labels would help.

    Examples:
        >>> print(findling.load("cells.findling").verdict)
        Method: ...
    """

    method: str
    reason: str
    threshold: float
    goal: str
    pictures: int = 0
    objects: int = 0
    precision: Estimate | None = None
    recall: Estimate | None = None
    count_error: Estimate | None = None
    scarce: dict[str, int] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    advice: str = ""

    def header(self) -> dict[str, Any]:
        """The fields as plain values, as a model file holds them."""
        return asdict(self)

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        """The inverse of `header`."""
        fields: dict[str, Any] = {
            name: header[name] and Estimate(**header[name])
            for name in ("precision", "recall", "count_error")
        }
        fields["remarks"] = tuple(header["remarks"])
        return cls(**header | fields)

    def __str__(self) -> str:
        lines = [self.choice]
        if self.pictures:
            lines += [
                f"Threshold: {self.threshold:g}, for {self.goal}.",
                f"Measured on {self.evidence}, with {CONFIDENCE:.0%} confidence intervals:",
                f"  precision    {self.precision or 'unknown, since nothing was found'}",
                f"  recall       {self.recall}",
                f"  count error  {self.count_error}",
            ]
        return "\n".join([*lines, *self.notes])

    @property
    def choice(self) -> str:
        """The line that names the method."""
        return f"Method: {self.method}" + (f", because {self.reason}" if self.reason else ".")

    @property
    def evidence(self) -> str:
        """What the results were measured on, in words."""
        pictures = counted(self.pictures, "validation picture")
        return f"{counted(self.objects, 'object')} in {pictures}"

    @property
    def notes(self) -> list[str]:
        """The remarks, the scarce classes and the advice, as lines of text."""
        named = [f"{name} ({boxes})" for name, boxes in self.scarce.items()]
        if len(named) > _MAX_NAMED_CLASSES:
            named[_MAX_NAMED_CLASSES:] = [f"and {len(named) - _MAX_NAMED_CLASSES} more"]
        scarce = f"Classes with too few boxes: {', '.join(named)}." if named else ""
        return [line for line in (*self.remarks, scarce, self.advice) if line]


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in "1 object" or "2 objects"."""
    return f"{count} {noun}{'s' * (count != 1)}"
