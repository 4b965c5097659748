"""Predicting on the validation pictures, and making a calibration and a verdict of that."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from findling.arrays import Ints
from findling.core.detections import Detections
from findling.core.detector import Detector
from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.media.pictures.reader import PictureReader
from findling.metrics.intervals import proportion_interval, rate_interval
from findling.metrics.match_table import MatchTable, OperatingPoint
from findling.runtime.budget import Budget
from findling.runtime.parallel.threads import parallel_map
from findling.training.validation import Validation
from findling.workflow.evaluation.evaluate import evaluate_detections
from findling.workflow.evaluation.results import Evaluation
from findling.workflow.model.calibration import Calibration
from findling.workflow.model.model import Model
from findling.workflow.model.verdict import CONFIDENCE, Estimate, Verdict
from findling.workflow.scaling.training_sizes import TrainingSizes
from findling.workflow.training.calibration_fit import fit_calibration
from findling.workflow.training.request import TrainRequest
from findling.workflow.training.thresholds import Goal

_MIN_RELATIVE_SCORE = 0.02  # Of the threshold. Lower scores matter only if there are few others.
_MIN_KEPT_PER_OBJECT = 5
_ENOUGH_BOXES, _ENOUGH_TO_ADVISE = 10, 25
_ERRORS_LEFT = 0.9  # Of the validated model's, at best, once it has trained on all the pictures.
_HIGH_F1, _CLEAR_GAP = 0.92, 0.06


@dataclass(frozen=True, eq=False)
class Validator:
    """The workflow's side of validation. `split` is the one that was chosen for this run."""

    data: Dataset
    request: TrainRequest
    read: PictureReader
    split: Validation
    budget: Budget

    def predict(self, detector: Detector, indices: Sequence[int]) -> dict[int, Detections]:
        """The detections in as many of these pictures as the budget allows.

        Ctrl-C does not cut this short, or a resumed run would give another model.
        """
        model, budget, last_seconds = self._model(detector), self.budget, 0.0

        def detect(index: int) -> Detections | None:
            nonlocal last_seconds
            if (began := budget.elapsed()) + last_seconds > budget.seconds:
                budget.mark_cut_short()
                return None
            sample = self.data.samples[index]
            try:
                found = model.detect(sample.path, 0)
            except FindlingError:  # The method reports a damaged picture, when it meets it.
                return None
            last_seconds = budget.elapsed() - began
            plausible = np.count_nonzero(found.scores >= _MIN_RELATIVE_SCORE * detector.threshold)
            return found[: max(plausible, _MIN_KEPT_PER_OBJECT * len(sample.boxes))]

        with closing(parallel_map(detect, indices)) as results:
            pairs = zip(indices, results, strict=True)
            return {index: found for index, found in pairs if found is not None}

    def calibrate(self, detector: Detector, validation: Validation) -> Model:
        """The detector's model, with a verdict and, if it was validated, a calibration."""
        model, goal = self._model(detector), self.request.goal
        verdict = Verdict(*self.request.choice, model.threshold, str(goal), scarce=self._scarce())
        raw = self._matches(validation, validation.val_indices)
        if raw is None:
            cause = self._why_unmeasured(validation)
            remark = f"Nothing was measured, and the threshold is the method's own: {cause}."
            if goal != Goal():
                remark += f" Your goal, {goal}, was therefore not applied."
            return replace(model, verdict=replace(verdict, goal="", remarks=(remark,)))
        calibration = fit_calibration(raw, self.data.classes, detector.threshold)
        matches = self._calibrated(raw, calibration)
        probe = self._matches(validation, validation.train_probe_indices)
        threshold, reached = goal.threshold(matches)
        verdict = replace(
            _with_metrics(verdict, matches.at(threshold)),
            threshold=threshold,
            remarks=() if reached else (f"No threshold gives {goal}. This one comes nearest.",),
            advice=self._advice(matches, self._calibrated(probe, calibration)) if probe else "",
        )
        calibration = replace(calibration, threshold=threshold)
        return replace(model, calibration=calibration, verdict=verdict)

    def _model(self, detector: Detector) -> Model:
        sizes = TrainingSizes.of(self.data, detector)
        return Model(self.request.choice.method, detector, read=self.read, training_sizes=sizes)

    def _matches(self, validation: Validation, indices: Collection[int]) -> MatchTable | None:
        """The matches in these pictures, or None if those that were searched have no objects."""
        tables = [
            MatchTable.of(found, self.data.samples[index], self.data.classes)
            for index, found in validation.predictions.items()
            if index in indices
        ]
        return MatchTable.join(tables) if any(table.objects.any() for table in tables) else None

    def _calibrated(self, raw: MatchTable, calibration: Calibration) -> MatchTable:
        labels = np.array(self.data.classes)[raw.class_ids]
        return raw.rescored(calibration.probabilities(raw.scores, labels))

    def _scarce(self) -> dict[str, int]:
        boxes = Counter(name for s in self.data for name in s.labels[s.usable].tolist())
        return {name: count for name, count in boxes.most_common()[::-1] if count < _ENOUGH_BOXES}

    def _why_unmeasured(self, validation: Validation) -> str:
        if not self.split.val_indices:
            return "no picture could be held out. Label more pictures that differ from these"
        if self.budget.interrupted or self.budget.cut_short:
            return "training stopped too soon"
        if validation.done and validation.val_indices:
            return "none of the validation pictures could be searched"
        return "this run trained on every picture from the start"

    def _advice(self, val: MatchTable, train_probe: MatchTable) -> str:
        """Whether more labels would help, going by these calibrated matches."""
        balanced, _ = Goal().threshold(val)
        val_f1, train_f1 = val.at(balanced).f1, train_probe.at(balanced).f1
        results = f"F1 is {train_f1:.2f} on training pictures, and {val_f1:.2f} on validation ones"
        if val_f1 < _HIGH_F1 and train_f1 >= val_f1 + _CLEAR_GAP:
            return f"More labels should help: {results}."
        if val.objects.sum() < _ENOUGH_TO_ADVISE:
            return "More labels would narrow these intervals, and may improve the model."
        if val_f1 >= _HIGH_F1:
            return "More labels of pictures like these would gain little."
        remedy = "Try a longer budget, or look" if self.budget.cut_short else "Look"
        return (
            f"More labels alone may not help: {results}. {remedy} for missing or wrong labels "
            "with `findling evaluate --report`."
        )


def evaluate_validation(model: Model, data: Dataset, validation: Validation) -> Evaluation | None:
    """The evaluation of the validation's predictions, if the model was calibrated on them."""
    if (calibration := model.calibration) is None:
        return None
    indices = [index for index in validation.predictions if index in validation.val_indices]
    pictures = replace(data, samples=tuple(data.samples[index] for index in indices))
    detections = (calibration.apply(validation.predictions[index]) for index in indices)
    return evaluate_detections(model, pictures, detections, "coco", 0)


def _with_metrics(verdict: Verdict, point: OperatingPoint) -> Verdict:
    def proportion(value: float, total: Ints) -> Estimate:
        low, high = proportion_interval(point.hits, total, CONFIDENCE)
        return Estimate(value, low, 1 - _ERRORS_LEFT * (1 - high))

    _, found, objects, miscounts = point
    low, high = rate_interval(miscounts, objects, CONFIDENCE)
    return replace(
        verdict,
        pictures=len(objects),
        objects=int(objects.sum()),
        precision=None if point.precision is None else proportion(point.precision, found),
        recall=proportion(point.recall, objects),
        count_error=Estimate(point.count_error, _ERRORS_LEFT * low, high),
    )
