"""One class while it learns from whole pictures: its true objects, and its mistakes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Reals
from findling.core import boxes as geometry
from findling.ism.codebook import Codebook, KeypointMatches
from findling.ism.detector import Kind
from findling.ism.hypotheses import EVIDENCE, Hypotheses
from findling.ism.training.exemplars import FOLDS, Exemplar
from findling.ism.training.fitting import fit_margins, fit_moves, jolted
from findling.ism.training.images import View
from findling.ism.training.occurrences import Sightings
from findling.ism.training.plan import ClassPlan
from findling.ism.verifier import ImagePyramid, Verifier

_RIGHT, _WRONG = 0.65, 0.4  # The IoU of a proposal with a true box.
_IN_CROWD = 0.7
_JOLTS, _JOLT_FORCE = (1, 6), 0.4
_JOLTED_A_VIEW = 300  # Over all the objects of a class, if each were seen once.
_OBJECT_COUNT = 2.0  # That of a mistake is 1.
_EASY = -1.05  # A margin.
_NO_VOTES = 1e-6
_ENOUGH_OBJECTS, _WEAK, _LEEWAY = 8, 0.05, 0.6  # Modes well below the weak true ones are skipped,
_HIDDEN = 0.2  # but an object that is mostly hidden keeps this share of the usual strength.
_TRUST_IN_VOTES = 0.3  # A window alone can separate a few examples, so the SVM undervalues votes.


class Examples(NamedTuple):
    """Inputs of the verifier, and how much each counts."""

    inputs: Floats
    positive: Flags
    counts: Doubles


class Lesson(NamedTuple):
    """What one view taught: the strengths of the votes for its objects, and examples."""

    strengths: Reals
    examples: Examples | None


class Pupil:
    """A picture is voted on by the objects of other folds, as a new picture would be.

    `background` is each entry's share of the parts that lie on no object, or None for the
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
        sightings = Sightings.of(exemplars, codebook)
        seen, *self._seen_outside = (
            sightings.even(rows)
            if background is None
            else sightings.weighed(rows, background, plan.bandwidth)
            for rows in map(sightings.outside, (None, *range(FOLDS)))
        )
        verifier = None
        if plan.window:
            moves = np.zeros((plan.window.length + 1, 4), np.float32)
            if plan.window.rim:  # Crops do not show what the edge of an object looks like.
                moves = fit_moves(exemplars, plan.window, seed)
            verifier = Verifier(plan.window, moves, np.zeros(len(moves) + EVIDENCE, np.float32))
        self._kind = Kind(
            plan.name, seen, plan.sizes, plan.bandwidth, plan.room, plan.nms_iou, verifier
        )
        self._jolts = int(np.clip(_JOLTED_A_VIEW // len(exemplars), *_JOLTS))
        self._strengths: list[Reals] = [np.zeros(0)]
        self._examples: list[Examples] = []

    def study(
        self, view: View, parts: KeypointMatches, fold: int, random: np.random.Generator
    ) -> Lesson:
        """Threads may call this at once."""
        kind = replace(self._kind, seen=self._seen_outside[fold])
        found = kind.propose(parts, view.pixels.shape)
        own = view.labels == kind.name
        truth = view.boxes[own & view.usable]
        true = Hypotheses.near(parts, kind.seen, found.votes, truth)
        if not (verifier := kind.verifier):
            return Lesson(true.strengths, None)

        picture = ImagePyramid(view.pixels)
        boxes = verifier.refine(picture, found.boxes)
        shown = geometry.clip(boxes, *view.pixels.shape[1::-1])
        fits = geometry.iou(shown, view.boxes[own])
        unsure = geometry.coverage(shown, view.boxes[own & ~view.usable]).max(axis=1, initial=0)
        right = fits[:, view.usable[own]].max(axis=1, initial=0) >= _RIGHT
        wrong = (fits.max(axis=1, initial=0) < _WRONG) & (unsure < _IN_CROWD)
        proposed = verifier.inputs(picture, boxes[right | wrong], found.evidence[right | wrong])
        right = right[right | wrong]
        hard = verifier.margins(proposed) > _EASY

        copies = verifier.window.features(
            picture, *jolted(truth.repeat(self._jolts, axis=0), _JOLT_FORCE, random)
        )
        # An object that drew no votes could never be proposed, so how few it drew says nothing.
        evidence = true.evidence.repeat(self._jolts, axis=0)
        voted = true.strengths.repeat(self._jolts) > _NO_VOTES
        positives = np.vstack([np.hstack([copies, evidence])[voted], proposed[right]])
        inputs = np.vstack([positives, proposed[hard & ~right]])
        positive = np.arange(len(inputs)) < len(positives)
        counts = np.where(positive, _OBJECT_COUNT * len(truth) / max(len(positives), 1), 1.0)
        return Lesson(true.strengths, Examples(inputs, positive, counts))

    def note(self, lesson: Lesson) -> None:
        self._strengths.append(lesson.strengths)
        if lesson.examples:
            self._examples.append(lesson.examples)

    def revise(self, most_bytes: float) -> None:
        """Fit the verifier to the examples so far, and forget the mistakes that are now easy."""
        strengths = np.concatenate(self._strengths)
        if len(voted := strengths[strengths > _NO_VOTES]):
            weak, usual = np.quantile(voted, [_WEAK, 0.5]).tolist()
            weakest = _LEEWAY * weak * (len(voted) >= _ENOUGH_OBJECTS)
            self._kind = replace(self._kind, strength=usual, weakest=min(weakest, _HIDDEN * usual))
        if not (verifier := self._kind.verifier) or not self._examples:
            return
        examples = Examples(*map(np.concatenate, zip(*self._examples, strict=True)))
        self._examples.clear()
        if examples.positive.any() and not examples.positive.all():
            verifier = replace(verifier, weights=fit_margins(*examples, verifier.weights))
            self._kind = replace(self._kind, verifier=verifier)
        margins = verifier.margins(examples.inputs)
        needs = np.where(examples.positive, -margins, margins)
        kept = np.argsort(-needs, kind="stable")[: int(most_bytes / verifier.weights.nbytes)]
        kept = kept[examples.positive[kept] | (margins[kept] > _EASY)]
        self._examples.append(Examples._make(column[kept] for column in examples))

    def graduate(self) -> Kind:
        """A verifier that has met no object, or no mistake, is left out."""
        kind, verifier = self._kind, self._kind.verifier
        if not (verifier and verifier.weights.any()):
            return replace(kind, verifier=None)
        weights = verifier.weights.copy()
        weights[-1 - EVIDENCE] += _TRUST_IN_VOTES
        weights[-1] -= _TRUST_IN_VOTES * np.log(kind.strength)
        return replace(kind, verifier=replace(verifier, weights=weights))
