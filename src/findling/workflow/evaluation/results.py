"""The results of an evaluation, and the details behind them that a report shows."""

from dataclasses import dataclass, field
from typing import Any

from findling.metrics.match_table import MatchTable
from findling.metrics.miss_rate import MissCurve
from findling.workflow.evaluation.image_result import ImageResult
from findling.workflow.model.model import Model


@dataclass(frozen=True)
class ClassScore:
    """The results of one class.

    Attributes:
        ap: its average precision (AP), by the protocol.
        ap50: its AP at an IoU of 0.5.
        objects: the number of its ground-truth objects.
        miss_rate: its log-average miss rate, for the metrics `miss-rate` and `caltech`.
        miss_curve: its miss rate against false positives per picture, for those metrics.
    """

    ap: float
    ap50: float
    objects: int
    miss_rate: float | None = None
    miss_curve: MissCurve | None = field(default=None, repr=False)


class _WithDetails:
    """Holds what a report is made from in a slot, which `vars`, `asdict` and copies leave out."""

    __slots__ = ("_details",)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True)
class Evaluation(_WithDetails):
    """How well a model found the ground-truth objects. `evaluate` returns it.

    Attributes:
        metric: the protocol's short name, such as `coco`.
        protocol: its description.
        ap: the average precision (AP) by that protocol, as a mean over the classes with objects.
        ap50: the same at an IoU of 0.5. In the VOC protocols the two are equal.
        per_class: the `ap`, `ap50`, `objects` and `miss_rate` of each class, by its name in the
            data.
        unknown_classes: the classes that the model lacks. They score 0, and count in the means.
        pictures: the number of pictures.
        trained_on: how many of those the model was trained on.
        cap_lifted: whether COCO's cap of 100 detections was lifted for crowded pictures.
        threshold: the model's own threshold.
        precision: at that threshold and an IoU of 0.5, over the objects of all classes together.
            It is None if nothing was found.
        recall: measured in the same way.
        f1: the harmonic mean of precision and recall.
        count_error: the differences between the found and the true number of each class in each
            picture, as a fraction of all objects.
        best_f1: the highest F1 that any threshold gives.
        best_threshold: the threshold that gives it.
        miss_rate: for `miss-rate` and `caltech`, the mean of the classes' log-average miss rates.
        equal_error: for `uiuc`, the recall where it equals the precision.

    Examples:
        >>> result = findling.evaluate("cells.findling", "test.json")
        >>> result.pictures, result.per_class["cell"].objects
        (4, 8)
    """

    metric: str
    protocol: str
    ap: float
    ap50: float
    per_class: dict[str, ClassScore]
    unknown_classes: tuple[str, ...]
    pictures: int
    trained_on: int
    cap_lifted: bool
    threshold: float
    precision: float | None
    recall: float
    f1: float
    count_error: float
    best_f1: float
    best_threshold: float
    miss_rate: float | None = None
    equal_error: float | None = None


@dataclass(frozen=True, eq=False)
class EvaluationDetails:
    """An evaluation with its matches. `classes` names the class ids of the `match_table`."""

    evaluation: Evaluation
    model: Model
    classes: tuple[str, ...]
    image_results: list[ImageResult]
    match_table: MatchTable

    def __post_init__(self) -> None:
        object.__setattr__(self.evaluation, "_details", self)

    @staticmethod
    def of(evaluation: Evaluation) -> "EvaluationDetails | None":
        """The details of an evaluation, unless it is a copy."""
        return getattr(evaluation, "_details", None)
