"""The default tracker: a masked correlation filter and colours, then template alignment."""

from typing import NamedTuple

from findling.arrays import Bytes, Doubles, Floats
from findling.core.boxes import iou
from findling.tracking.single import search
from findling.tracking.single.alignment import Aligner
from findling.tracking.single.filters import learning_rate
from findling.tracking.single.locator import Localisation, Locator
from findling.tracking.single.settings import AutoSettings
from findling.tracking.single.state import PoseEstimate
from findling.tracking.single.windows import RotatedBox

# A score is a hypothesis's evidence over this target's running mean. From the top, a hypothesis
# is learnt in full; is taken without a wider search; still moves the box, even while lost.
_CONFIDENT, _PLAUSIBLE, _WEAK = 0.85, 0.75, 0.3
# One from elsewhere must be plausible, or confident if it is far off, and so many times better.
_SWITCH_RATIO = 1.25
_RECENTRE_RATIO = 0.6
_RESUME_MARGIN = 0.15
_DISTRACTOR_IOU = 0.4  # From this overlap with a known distractor, a hypothesis is that one.

# The first frame fits the model that was made from it better than any other will.
_FIRST_EVIDENCE_FACTOR = 0.5
_MIN_EVIDENCE = 0.1
# The colours and the template are learnt so many times faster than the filter.
_COLOUR_RATE_FACTOR, _TEMPLATE_RATE_FACTOR = 2.0, 1.5
_WARMUP_FRAMES = 20
_MIN_SIDE = 4.0


class Hypothesis(NamedTuple):
    """A place where the target may be, the features there, and the evidence for it."""

    found: Localisation
    features: Floats
    evidence: float


class AutoTracker:
    """Locates the target, searches elsewhere if the score is low, and aligns size and angle."""

    def __init__(
        self, picture: Bytes, pose: RotatedBox, fps: float, settings: AutoSettings
    ) -> None:
        self.pose = self.last_confident = pose
        self.rate = learning_rate(settings.memory, fps)
        self.lost_below = settings.lost_below
        self.locator = Locator(picture, pose, settings.colour_weight)
        colours = self.locator.colour_model
        self.aligner = Aligner(picture, pose, colours, settings.resize, settings.rotate)
        self.velocity = search.Velocity()
        self.mean_evidence = _FIRST_EVIDENCE_FACTOR * self._evaluate(picture, pose).evidence
        self.frames_tracked = self.attempts = 0
        self.lost, self.visible = False, True

    def step(self, picture: Bytes, others: Doubles) -> PoseEstimate:
        before, continuous = self.pose, self.visible
        predicted = _within_limits(self.velocity.predict(before), before, picture)
        best = self._evaluate(picture, predicted)
        if self.lost and _is_among(best, others):
            best = best._replace(evidence=0.0)
        needed = self.lost_below + _RESUME_MARGIN * self.lost
        is_uncertain = self._score(best) < max(_PLAUSIBLE, needed)
        if is_uncertain and (other := self._search(picture, best, others)):
            best, continuous = other, False
        score = self._score(best)
        self.lost, self.visible = score < needed, score >= min(_WEAK, needed)
        if not self.lost:
            self._accept(picture, best, score)
        elif self.visible:
            self.pose = before.at(best.found.pose.x, best.found.pose.y)
        if continuous and self.visible:
            self.velocity.update(before, self.pose)
        else:
            self.velocity.reset()
        # Resuming takes more than holding on does, and the score keeps to the lost side meanwhile.
        reported = score * self.lost_below / needed if self.lost else min(score, 1.0)
        return PoseEstimate(self.pose, reported, self.lost)

    def zoom(self, across: float, down: float) -> None:
        self.pose = self.pose.zoomed(across, down)
        self.last_confident = self.last_confident.zoomed(across, down)
        self.aligner.first_aspect *= across / down
        self.velocity.reset()

    def _evaluate(self, picture: Bytes, around: RotatedBox) -> Hypothesis:
        found = self.locator.find(picture, around)
        features, correlation = self.aligner.inspect(picture, found.pose)
        return Hypothesis(found, features, found.evidence + correlation)

    def _score(self, best: Hypothesis) -> float:
        return max(best.evidence, 0.0) / max(self.mean_evidence, _MIN_EVIDENCE)

    def _search(self, picture: Bytes, local: Hypothesis, others: Doubles) -> Hypothesis | None:
        """A clearly better hypothesis than `local`, from at most four more windows."""
        places = [(search.nearby(self.last_confident, self.attempts), _PLAUSIBLE)]
        if self.lost:
            height, width, _ = picture.shape
            tile = search.anywhere(self.last_confident, self.attempts, width, height)
            places.append((tile, _CONFIDENT))
        self.attempts += 1
        for place, enough in places:
            needed = max(enough, _SWITCH_RATIO * self._score(local))
            coarse = self._evaluate(picture, place.centred_within(picture))
            # The Hann window dims whatever is off centre, so it is scored again, centred.
            if self._score(coarse) >= _RECENTRE_RATIO * needed:
                other = self._evaluate(picture, coarse.found.pose)
                if self._score(other) >= needed and not _is_among(other, others):
                    return other
        return None

    def _accept(self, picture: Bytes, best: Hypothesis, score: float) -> None:
        """Move to the hypothesis, and learn from it in proportion to its score."""
        confidence = min((score - self.lost_below) / (_CONFIDENT - self.lost_below), 1.0) ** 2
        fitted = self.aligner.fit(best.features, best.found.pose, confidence)
        self.pose = _within_limits(fitted, best.found.pose, picture)
        if score >= _CONFIDENT:
            self.last_confident, self.attempts = self.pose, 0
        self.frames_tracked += 1
        self._learn(picture, best.found, confidence)
        # The mean falls more slowly than it rises, so that a low score stays low.
        rate = confidence * self.rate * (0.5 if score < 1 else 1)
        rate = max(rate, 1 / (self.frames_tracked + 1))
        self.mean_evidence += rate * (best.evidence - self.mean_evidence)

    def _learn(self, picture: Bytes, found: Localisation, confidence: float) -> None:
        # Early frames count for more, so that the first one does not outweigh them for long.
        rate = max(self.rate, 0.5 / (self.frames_tracked + 4))
        # Later the two models take turns at double the rate, which is as good and costs half.
        period = 1 if self.frames_tracked < _WARMUP_FRAMES else 2
        weight = confidence * period
        if self.frames_tracked % period == 0:
            self.aligner.learn(picture, self.pose, min(weight * _TEMPLATE_RATE_FACTOR * rate, 1.0))
        if (self.frames_tracked + 1) % period == 0:
            colour_rate = min(weight * _COLOUR_RATE_FACTOR * self.rate, 1.0)
            self.locator.learn(found, self.pose, min(weight * rate, 1.0), colour_rate)


def _is_among(best: Hypothesis, others: Doubles) -> bool:
    return bool(len(others) and iou(others, best.found.pose.box()[None]).max() > _DISTRACTOR_IOU)


def _within_limits(changed: RotatedBox, before: RotatedBox, picture: Bytes) -> RotatedBox:
    """`before`'s shape, if the change shrinks a tiny box or grows one far beyond the frame."""
    too_small = changed.side < min(before.side, _MIN_SIDE)
    too_large = changed.side > max(before.side, 2 * max(picture.shape))
    return before.at(changed.x, changed.y) if too_small or too_large else changed
