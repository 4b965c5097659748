"""What training has to say of a model: how far to trust it, and how to make it better."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

CONFIDENCE = 0.9

_MAX_NAMED = 8


@dataclass(frozen=True)
class Estimate:
    """A measured share, and the range in which to expect that of other pictures."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True)
class Verdict:
    """The figures are those of `Evaluation`, on held-out pictures, or None if unmeasured.

    Attributes:
        reason: why `auto` chose the method.
        goal: what the threshold was chosen for.
        pictures, objects: how many the figures were measured on.
        scarce: the number of boxes of each class that has too few.
        remarks: why nothing was measured, or why the goal was missed.
        advice: whether more labels would help.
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
        return asdict(self)

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        figures: dict[str, Any] = {
            name: header[name] and Estimate(**header[name])
            for name in ("precision", "recall", "count_error")
        }
        figures["remarks"] = tuple(header["remarks"])
        return cls(**header | figures)

    def __str__(self) -> str:
        lines = [self.choice]
        if self.pictures:
            lines += [
                f"Threshold: {self.threshold:g}, for {self.goal}.",
                f"To expect, going by {self.evidence} ({CONFIDENCE:.0%} ranges):",
                f"  precision    {self.precision or 'unknown, since nothing was found'}",
                f"  recall       {self.recall}",
                f"  count error  {self.count_error}",
            ]
        return "\n".join([*lines, *self.notes])

    @property
    def choice(self) -> str:
        return f"Method: {self.method}" + (f", because {self.reason}" if self.reason else ".")

    @property
    def evidence(self) -> str:
        return f"{counted(self.objects, 'object')} in {counted(self.pictures, 'held-out picture')}"

    @property
    def notes(self) -> list[str]:
        """The lines that follow the figures."""
        named = [f"{name} ({boxes})" for name, boxes in self.scarce.items()]
        if len(named) > _MAX_NAMED:
            named[_MAX_NAMED:] = [f"and {len(named) - _MAX_NAMED} more"]
        scarce = f"Classes with too few boxes: {', '.join(named)}." if named else ""
        return [line for line in (*self.remarks, scarce, self.advice) if line]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
