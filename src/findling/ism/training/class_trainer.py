"""Training one class: its occurrences, and its verifier by hard-negative mining."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Reals
from findling.core import boxes as geometry
from findling.ism.codebook import Codebook, KeypointMatches
from findling.ism.detector import VotingModel
from findling.ism.hypotheses import EVIDENCE, Hypotheses
from findling.ism.training.exemplars import FOLDS, Exemplar
from findling.ism.training.fitting import fit_box_regression, fit_svm, jitter_boxes
from findling.ism.training.images import ZoomedCrop
from findling.ism.training.occurrences import CodebookMatches
from findling.ism.training.plan import ClassPlan
from findling.ism.verifier import ImagePyramid, Verifier

_POSITIVE_IOU, _NEGATIVE_IOU = 0.65, 0.4  # The IoU of a proposal with a true box.
_IGNORE_IOA = 0.7
_JITTERS, _JITTER_STRENGTH = (1, 6), 0.4
_JITTERS_PER_CLASS = 300  # Over all the objects of a class, if each were seen once.
_POSITIVE_WEIGHT = 2.0  # That of a negative is 1.
_EASY_MARGIN = -1.05
_NO_VOTES = 1e-6
# Modes well below the weak true ones are skipped, but never those of a mostly occluded object.
_MIN_OBJECTS, _WEAK_QUANTILE, _WEAK_FACTOR, _OCCLUDED_FACTOR = 8, 0.05, 0.6, 0.2
_VOTE_BONUS = 0.3  # A window alone can separate a few examples, so the SVM undervalues votes.


class VerifierExamples(NamedTuple):
    """Inputs of the verifier, with their signs and weights."""

    inputs: Floats
    positive: Flags
    weights: Doubles


class MiningResult(NamedTuple):
    """What one crop gave: the strengths of the votes for its objects, and examples."""

    strengths: Reals
    examples: VerifierExamples | None


class ClassTrainer:
    """Trains one class. A picture gets the votes of the other folds, as a new picture would.

    `background` is each entry's fraction of the parts that lie on no object, or None for the
    paper's even weights.
    """

    def __init__(
        self,
        plan: ClassPlan,
        exemplars: Sequence[Exemplar],
        codebook: Codebook,
        background: Doubles | None,
        seed: int,
    ) -> None:
        matches = CodebookMatches.of(exemplars, codebook)
        every, *self._out_of_fold = (
            matches.uniform(rows)
            if background is None
            else matches.weighted(rows, background, plan.bandwidth)
            for rows in map(matches.outside, (None, *range(FOLDS)))
        )
        verifier = None
        if plan.window:
            deltas = np.zeros((plan.window.length + 1, 4), np.float32)
            if plan.window.rim:  # Crops do not show what the edge of an object looks like.
                deltas = fit_box_regression(exemplars, plan.window, seed)
            verifier = Verifier(plan.window, deltas, np.zeros(len(deltas) + EVIDENCE, np.float32))
        self._model = VotingModel(
            plan.name, every, plan.sizes, plan.bandwidth, plan.area_per_mode, plan.nms_iou, verifier
        )
        self._jitters = int(np.clip(_JITTERS_PER_CLASS // len(exemplars), *_JITTERS))
        self._strengths: list[Reals] = [np.zeros(0)]
        self._examples: list[VerifierExamples] = []

    def mine(
        self, crop: ZoomedCrop, matches: KeypointMatches, fold: int, random: np.random.Generator
    ) -> MiningResult:
        """The positives and hard negatives of a crop. Threads may call this at once."""
        model = replace(self._model, occurrences=self._out_of_fold[fold])
        found = model.propose(matches, crop.pixels.shape)
        own = crop.labels == model.name
        truth = crop.boxes[own & crop.usable]
        true = Hypotheses.near(matches, model.occurrences, found.votes, truth)
        if not (verifier := model.verifier):
            return MiningResult(true.strengths, None)

        pyramid = ImagePyramid(crop.pixels)
        boxes = verifier.refine(pyramid, found.boxes)
        shown = geometry.clip(boxes, *crop.pixels.shape[1::-1])
        ious = geometry.iou(shown, crop.boxes[own])
        ignored = geometry.coverage(shown, crop.boxes[own & ~crop.usable]).max(axis=1, initial=0)
        right = ious[:, crop.usable[own]].max(axis=1, initial=0) >= _POSITIVE_IOU
        wrong = (ious.max(axis=1, initial=0) < _NEGATIVE_IOU) & (ignored < _IGNORE_IOA)
        proposed = verifier.inputs(pyramid, boxes[right | wrong], found.evidence[right | wrong])
        right = right[right | wrong]
        hard = verifier.margins(proposed) > _EASY_MARGIN

        jittered = verifier.window.features(
            pyramid, *jitter_boxes(truth.repeat(self._jitters, axis=0), _JITTER_STRENGTH, random)
        )
        # An object that drew no votes could never be proposed, so how few it drew says nothing.
        evidence = true.evidence.repeat(self._jitters, axis=0)
        voted = true.strengths.repeat(self._jitters) > _NO_VOTES
        positives = np.vstack([np.hstack([jittered, evidence])[voted], proposed[right]])
        inputs = np.vstack([positives, proposed[hard & ~right]])
        positive = np.arange(len(inputs)) < len(positives)
        weights = np.where(positive, _POSITIVE_WEIGHT * len(truth) / max(len(positives), 1), 1.0)
        return MiningResult(true.strengths, VerifierExamples(inputs, positive, weights))

    def add(self, result: MiningResult) -> None:
        self._strengths.append(result.strengths)
        if result.examples:
            self._examples.append(result.examples)

    def refit(self, max_bytes: float) -> None:
        """Fit the verifier to the examples so far, and drop the negatives that are now easy."""
        strengths = np.concatenate(self._strengths)
        if len(voted := strengths[strengths > _NO_VOTES]):
            weak, typical = np.quantile(voted, [_WEAK_QUANTILE, 0.5]).tolist()
            min_strength = _WEAK_FACTOR * weak * (len(voted) >= _MIN_OBJECTS)
            min_strength = min(min_strength, _OCCLUDED_FACTOR * typical)
            self._model = replace(self._model, typical_strength=typical, min_strength=min_strength)
        if not (verifier := self._model.verifier) or not self._examples:
            return
        examples = VerifierExamples(*map(np.concatenate, zip(*self._examples, strict=True)))
        self._examples.clear()
        if examples.positive.any() and not examples.positive.all():
            verifier = replace(verifier, weights=fit_svm(*examples, verifier.weights))
            self._model = replace(self._model, verifier=verifier)
        margins = verifier.margins(examples.inputs)
        hardness = np.where(examples.positive, -margins, margins)
        kept = np.argsort(-hardness, kind="stable")[: int(max_bytes / verifier.weights.nbytes)]
        kept = kept[examples.positive[kept] | (margins[kept] > _EASY_MARGIN)]
        self._examples.append(VerifierExamples._make(column[kept] for column in examples))

    def to_model(self) -> VotingModel:
        """The finished model. A verifier that has met no positive, or no negative, is left out."""
        model, verifier = self._model, self._model.verifier
        if not (verifier and verifier.weights.any()):
            return replace(model, verifier=None)
        weights = verifier.weights.copy()
        weights[-1 - EVIDENCE] += _VOTE_BONUS
        weights[-1] -= _VOTE_BONUS * np.log(model.typical_strength)
        return replace(model, verifier=replace(verifier, weights=weights))
