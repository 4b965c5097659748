"""What an evaluation gives: its figures, and the workings that a report draws on."""

from dataclasses import dataclass, field

from findling.metrics.match_table import MatchTable
from findling.metrics.miss_rate import MissCurve
from findling.workflow.evaluation.image_result import ImageResult
from findling.workflow.model.model import Model


@dataclass(frozen=True)
class ClassScore:
    """The miss rate, a log-average, and its curve come with the metrics that are known for it."""

    ap: float
    ap50: float
    objects: int
    miss_rate: float | None = None
    miss_curve: MissCurve | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Evaluation:
    """How well a model found the true objects.

    Attributes:
        metric, protocol: the protocol's short name and its description.
        ap: the protocol's own figure, as a mean over the classes that have true objects.
        ap50: the same at an IoU of 0.5. In the VOC protocols the two are equal.
        per_class: the figures of each class, by its name in the data.
        unknown_classes: those that the model lacks. They score 0, and count in the means.
        trained_on: how many of the pictures the model was trained on.
        cap_lifted: whether COCO's cap of 100 detections was lifted for crowded pictures.
        precision, recall, f1: at the model's `threshold` and an IoU of 0.5, over the objects of
            all classes together. Precision is None if nothing passes.
        count_error: the gaps between the found and the true number of each class in each picture,
            as a share of the true objects.
        best_f1, best_threshold: the most that any threshold gives, and that threshold.
        miss_rate: for `miss-rate` and `caltech`, the mean of the classes' log-average miss rates.
        equal_error: for `uiuc`, the recall where it equals the precision.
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
    """An evaluation with its workings. `classes` names the kinds of the tally."""

    evaluation: Evaluation
    model: Model
    classes: tuple[str, ...]
    image_results: list[ImageResult]
    match_table: MatchTable
