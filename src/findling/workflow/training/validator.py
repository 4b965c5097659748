"""Setting a method's exam, and making a calibration and a verdict of its answers."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from findling.core.detections import Detections
from findling.core.detector import Detector
from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.metrics.intervals import rate_interval, share_interval
from findling.metrics.match_table import MatchTable, OperatingPoint
from findling.runtime.job import Job
from findling.runtime.parallel.threads import parallel_map
from findling.runtime.validation import Validation
from findling.workflow.methods import Choice
from findling.workflow.model.calibration import Calibration
from findling.workflow.model.model import Model
from findling.workflow.model.verdict import CONFIDENCE, Estimate, Verdict
from findling.workflow.training.assembly import assemble
from findling.workflow.training.calibration_fit import fit_calibration
from findling.workflow.training.split import ValidationSplit
from findling.workflow.training.thresholds import Goal

_FLOOR = 0.02  # Of the detector's threshold. Lower scores matter only if there are few others.
_KEPT_AN_OBJECT = 5
_ENOUGH_BOXES, _ENOUGH_TO_ADVISE = 10, 25
_ERRORS_LEFT = 0.9  # Of the examined model's, at best, once it has fitted the held-out pictures.
_HIGH_F1, _CLEAR_GAP = 0.92, 0.06


class Validator:
    """Gives `job` its exam."""

    def __init__(self, data: Dataset, choice: Choice, holdout: ValidationSplit, job: Job) -> None:
        self._data, self._choice, self._holdout, self._job = data, choice, holdout, job
        job.exam = Validation(**holdout._asdict(), search=self._search)

    def grade(self, model: Model, goal: Goal) -> Model:
        """The model with its verdict and, if it was examined, its calibration."""
        verdict = Verdict(*self._choice, model.threshold, str(goal), scarce=self._scarce())
        raw = self._tally(self._job.exam.asked)
        if raw is None:
            remark = f"Nothing was measured, and the threshold is the method's own: {self._why()}."
            if goal != Goal():
                remark += f" So the goal {goal} was not applied."
            return replace(model, verdict=replace(verdict, goal="", remarks=(remark,)))
        calibration = fit_calibration(raw, self._data.classes, model.detector.threshold)
        match_table = self._calibrated(raw, calibration)
        threshold, reached = goal.threshold(match_table)
        verdict = replace(
            _with_figures(verdict, match_table.at(threshold)),
            threshold=threshold,
            remarks=() if reached else (f"No threshold gives {goal}. This one comes nearest.",),
            advice=self._advice(match_table, calibration),
        )
        calibration = replace(calibration, threshold=threshold)
        return replace(model, calibration=calibration, verdict=verdict)

    def _search(self, detector: Detector, pictures: Sequence[int]) -> dict[int, Detections]:
        """Ctrl-C does not cut this short, or a resumed run would give another model."""
        job = self._job
        model = assemble(self._choice.method, detector, self._data, job)
        last_seconds = 0.0

        def search(index: int) -> Detections | None:
            nonlocal last_seconds
            if (began := job.elapsed()) + last_seconds > job.budget:
                job.cut_short = True
                return None
            sample = self._data.samples[index]
            try:
                found = model.detect(sample.path, 0)
            except FindlingError:  # The method reports a damaged picture, when it meets it.
                return None
            last_seconds = job.elapsed() - began
            plausible = np.count_nonzero(found.scores >= _FLOOR * detector.threshold)
            return found[: max(plausible, _KEPT_AN_OBJECT * len(sample.boxes))]

        with closing(parallel_map(search, pictures)) as results:
            answers = zip(pictures, results, strict=True)
            return {index: found for index, found in answers if found is not None}

    def _tally(self, pictures: Collection[int]) -> MatchTable | None:
        samples, classes = self._data.samples, self._data.classes
        answers = self._job.exam.answers.items()
        match_tables = [
            MatchTable.of(found, samples[i], classes) for i, found in answers if i in pictures
        ]
        return (
            MatchTable.join(match_tables)
            if any(match_table.objects.any() for match_table in match_tables)
            else None
        )

    def _calibrated(self, raw: MatchTable, calibration: Calibration) -> MatchTable:
        labels = np.array(self._data.classes)[raw.class_ids]
        return raw.rescored(calibration.probabilities(raw.scores, labels))

    def _scarce(self) -> dict[str, int]:
        boxes = Counter(name for s in self._data for name in s.labels[s.usable].tolist())
        return {name: count for name, count in boxes.most_common()[::-1] if count < _ENOUGH_BOXES}

    def _why(self) -> str:
        if not self._holdout.asked:
            return "no picture could be held out. Label more pictures that differ from these"
        if self._job.interrupted or self._job.cut_short:
            return "training stopped too soon"
        if self._job.exam.is_sat and self._job.exam.asked:
            return "none of the held-out pictures could be searched"
        return "this run fitted every picture from the start"

    def _advice(self, asked: MatchTable, calibration: Calibration) -> str:
        """`asked` is calibrated."""
        if (fitted := self._tally(self._job.exam.fitted)) is None:
            return ""
        balanced, _ = Goal().threshold(asked)
        new, known = asked.at(balanced).f1, self._calibrated(fitted, calibration).at(balanced).f1
        figures = f"F1 is {known:.2f} on fitted pictures, and {new:.2f} on held-out ones"
        if new < _HIGH_F1 and known >= new + _CLEAR_GAP:
            return f"More labels should help: {figures}."
        if asked.objects.sum() < _ENOUGH_TO_ADVISE:
            return "More labels would narrow these ranges, and may improve the model."
        if new >= _HIGH_F1:
            return "More labels of pictures like these would gain little."
        remedy = "Try a longer budget, or look" if self._job.cut_short else "Look"
        return (
            f"More labels alone may not help: {figures}. {remedy} for missing or wrong labels "
            "with `findling evaluate --report`."
        )


def _with_figures(verdict: Verdict, outcome: OperatingPoint) -> Verdict:
    def share(value: float, low: float, high: float) -> Estimate:
        return Estimate(value, low, 1 - _ERRORS_LEFT * (1 - high))

    hits, found, objects, miscounts = outcome
    precision = outcome.precision
    low, high = rate_interval(miscounts, objects, CONFIDENCE)
    return replace(
        verdict,
        pictures=len(objects),
        objects=int(objects.sum()),
        precision=(
            None
            if precision is None
            else share(precision, *share_interval(hits, found, CONFIDENCE))
        ),
        recall=share(outcome.recall, *share_interval(hits, objects, CONFIDENCE)),
        count_error=Estimate(outcome.count_error, _ERRORS_LEFT * low, high),
    )
