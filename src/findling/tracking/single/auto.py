"""The default tracker: locate the target, decide whether to believe that, and fit its shape."""

from typing import NamedTuple

from pydantic import Field

from findling.arrays import Bytes, Doubles, Floats
from findling.core.boxes import iou
from findling.core.settings import Settings
from findling.tracking.single import search
from findling.tracking.single.filters import learning_rate
from findling.tracking.single.locator import Candidate, Locator
from findling.tracking.single.motion import Motion
from findling.tracking.single.shape import ShapeFitter
from findling.tracking.single.state import Sighting
from findling.tracking.single.windows import Pose

# A match is a lead's evidence as a share of what this target usually gives. From the top, a match
# is learnt in full; is taken without looking elsewhere; still moves the box, even while lost.
_SURE, _PLAUSIBLE, _FAINT = 0.85, 0.75, 0.3
# A rival from elsewhere must be plausible, or sure if it is far off, and so many times better.
_RIVAL_LEAD = 1.25
_WORTH_CENTRING = 0.6
_RESUME_MARGIN = 0.15
_ON_ANOTHER = 0.4  # The IoU with a known other object from which a lead is taken to be that one.

# The first frame fits the model that was made from it better than any other will.
_FIRST_EVIDENCE_SHARE = 0.5
_MIN_EVIDENCE = 0.1
# Colours and shape are learnt so many times faster than the filter.
_COLOUR_HASTE, _SHAPE_HASTE = 2.0, 1.5
_YOUNG_FRAMES = 20
_SHORTEST_SIDE = 4.0


class AutoSettings(Settings):
    memory: float = Field(1.65, gt=0)
    """Seconds in which a frame's weight in the filter falls to 1/e."""
    colour_weight: float = Field(0.35, ge=0, le=0.9)
    """The share that colour has in placing the target."""
    lost_below: float = Field(0.5, ge=0, le=0.75)
    """The score under which the target counts as lost: learning stops and the search widens."""
    resize: bool = True
    """Whether to follow changes of size and aspect."""
    rotate: bool = True
    """Whether to follow turns within the picture's plane."""


class Lead(NamedTuple):
    """A place where the target may be, what is seen there, and how much speaks for it."""

    found: Candidate
    look: Floats
    evidence: float


class Auto:
    def __init__(self, picture: Bytes, pose: Pose, fps: float, settings: AutoSettings) -> None:
        self.pose = self.last_sure = pose
        self.rate = learning_rate(settings.memory, fps)
        self.lost_below = settings.lost_below
        self.locator = Locator(picture, pose, settings.colour_weight)
        self.shape = ShapeFitter(
            picture, pose, self.locator.palette, settings.resize, settings.rotate
        )
        self.motion = Motion()
        self.usual_evidence = _FIRST_EVIDENCE_SHARE * self._examine(picture, pose).evidence
        self.frames_held = self.attempts = 0
        self.lost, self.in_sight = False, True

    def step(self, picture: Bytes, others: Doubles) -> Sighting:
        before, unbroken = self.pose, self.in_sight
        lead = self._examine(picture, _within_limits(self.motion.expect(before), before, picture))
        if self.lost and _is_among(lead, others):
            lead = lead._replace(evidence=0.0)
        needed = self.lost_below + _RESUME_MARGIN * self.lost
        doubtful = self._match(lead) < max(_PLAUSIBLE, needed)
        if doubtful and (rival := self._seek(picture, lead, others)):
            lead, unbroken = rival, False
        match = self._match(lead)
        self.lost, self.in_sight = match < needed, match >= min(_FAINT, needed)
        if not self.lost:
            self._accept(picture, lead, match)
        elif self.in_sight:
            self.pose = before.at(lead.found.pose.x, lead.found.pose.y)
        if unbroken and self.in_sight:
            self.motion.observe(before, self.pose)
        else:
            self.motion.forget()
        # Resuming takes more than holding on does, and the score keeps to the lost side meanwhile.
        score = match * self.lost_below / needed if self.lost else min(match, 1.0)
        return Sighting(self.pose, score, self.lost)

    def zoom(self, across: float, down: float) -> None:
        self.pose = self.pose.zoomed(across, down)
        self.last_sure = self.last_sure.zoomed(across, down)
        self.shape.first_aspect *= across / down
        self.motion.forget()

    def _examine(self, picture: Bytes, around: Pose) -> Lead:
        found = self.locator.find(picture, around)
        look, likeness = self.shape.inspect(picture, found.pose)
        return Lead(found, look, found.evidence + likeness)

    def _match(self, lead: Lead) -> float:
        return max(lead.evidence, 0.0) / max(self.usual_evidence, _MIN_EVIDENCE)

    def _seek(self, picture: Bytes, local: Lead, others: Doubles) -> Lead | None:
        """A clearly better lead than `local`, from at most four more windows."""
        places = [(search.nearby(self.last_sure, self.attempts), _PLAUSIBLE)]
        if self.lost:
            height, width, _ = picture.shape
            places.append((search.anywhere(self.last_sure, self.attempts, width, height), _SURE))
        self.attempts += 1
        for place, enough in places:
            needed = max(enough, _RIVAL_LEAD * self._match(local))
            glimpse = self._examine(picture, place.centred_within(picture))
            # The taper dims whatever is off centre, so a fair verdict takes a second look.
            if self._match(glimpse) >= _WORTH_CENTRING * needed:
                rival = self._examine(picture, glimpse.found.pose)
                if self._match(rival) >= needed and not _is_among(rival, others):
                    return rival
        return None

    def _accept(self, picture: Bytes, lead: Lead, match: float) -> None:
        """Move to the lead, and learn from it as far as it can be trusted."""
        trust = min((match - self.lost_below) / (_SURE - self.lost_below), 1.0) ** 2
        fitted = self.shape.fit(lead.look, lead.found.pose, trust)
        self.pose = _within_limits(fitted, lead.found.pose, picture)
        if match >= _SURE:
            self.last_sure, self.attempts = self.pose, 0
        self.frames_held += 1
        self._learn(picture, lead.found, trust)
        # The usual evidence falls more slowly than it rises, so that doubt lasts.
        settling = max(trust * self.rate * (0.5 if match < 1 else 1), 1 / (self.frames_held + 1))
        self.usual_evidence += settling * (lead.evidence - self.usual_evidence)

    def _learn(self, picture: Bytes, found: Candidate, trust: float) -> None:
        # Early frames count for more, so that the first one does not outweigh them for long.
        rate = max(self.rate, 0.5 / (self.frames_held + 4))
        # Later the two models take turns at double the rate, which is as good and costs half.
        turns = 1 if self.frames_held < _YOUNG_FRAMES else 2
        weight = trust * turns
        if self.frames_held % turns == 0:
            self.shape.learn(picture, self.pose, min(weight * _SHAPE_HASTE * rate, 1.0))
        if (self.frames_held + 1) % turns == 0:
            colour_rate = min(weight * _COLOUR_HASTE * self.rate, 1.0)
            self.locator.learn(found, self.pose, min(weight * rate, 1.0), colour_rate)


def _is_among(lead: Lead, others: Doubles) -> bool:
    return bool(len(others) and iou(others, lead.found.pose.box()[None]).max() > _ON_ANOTHER)


def _within_limits(changed: Pose, before: Pose, picture: Bytes) -> Pose:
    """`before`'s shape, if the change shrinks a speck or swells a box far larger than the frame."""
    too_small = changed.side < min(before.side, _SHORTEST_SIDE)
    too_large = changed.side > max(before.side, 2 * max(picture.shape))
    return before.at(changed.x, changed.y) if too_small or too_large else changed
