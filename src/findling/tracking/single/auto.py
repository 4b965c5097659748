"""The default tracker: it locates the target, fits its shape, and decides whether to believe it."""

from typing import NamedTuple

from pydantic import Field

from findling.core.arrays import Bytes, Floats
from findling.core.settings import Settings
from findling.tracking.single import search
from findling.tracking.single.filters import learning_rate
from findling.tracking.single.locator import Candidate, Locator
from findling.tracking.single.shape import ShapeFitter
from findling.tracking.single.state import Sighting
from findling.tracking.single.windows import Pose

# A match is a candidate's evidence, as a share of what this target usually gives.
_FAINT = 0.3
_SURE = 0.85
_DOUBTFUL = 0.75
_RESUME_MARGIN = 0.15
_NEARBY_MATCH, _FAR_MATCH = 0.75, 0.85
_RIVAL_LEAD = 1.25
_WORTH_CENTRING = 0.6
# The first frame fits the model that was made from it better than any other will.
_FIRST_EVIDENCE_SHARE = 0.5
_LEAST_EVIDENCE = 0.05
_MOMENTUM = 0.5
_SPIN = 0.9
_SHORTEST_SIDE = 4.0
_COLOUR_HASTE, _SHAPE_HASTE = 2.0, 1.5
_SHAPE_EVERY = 2
_WARM = 0.5
_USUAL = 1.0


class AutoSettings(Settings):
    memory: float = Field(1.65, gt=0)
    """Seconds in which a frame's weight in the filter falls to 1/e."""
    colour_weight: float = Field(0.3, ge=0, le=0.9)
    """The share that colour has in placing the target."""
    lost_below: float = Field(0.5, ge=0, le=0.75)
    """The score under which the target counts as lost: learning stops and the search begins."""
    resize: bool = True
    """Whether to follow changes of size and aspect."""
    rotate: bool = True
    """Whether to follow turns within the picture's plane."""


class Lead(NamedTuple):
    """A place where the target may be, and all that speaks for it."""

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
        self.usual_evidence = _FIRST_EVIDENCE_SHARE * self._examine(picture, pose).evidence
        self.velocity, self.spin = 0j, 0.0
        self.frames_held = self.attempts = 0
        self.lost, self.in_sight = False, True

    def step(self, picture: Bytes) -> Sighting:
        ahead = _MOMENTUM * self.velocity
        expected = self.pose.at(self.pose.x + ahead.real, self.pose.y + ahead.imag)
        lead = self._examine(picture, expected.turned(self.spin))
        needed = self.lost_below + _RESUME_MARGIN * self.lost
        steady = self.in_sight
        if self._match(lead) < max(_DOUBTFUL, needed) and (rival := self._seek(picture, lead)):
            lead, steady = rival, False
        match = self._match(lead)
        self.lost, self.in_sight = match < needed, match >= _FAINT
        if match < _FAINT or not steady:
            self.velocity, self.spin = 0j, 0.0
        else:
            move = complex(lead.found.pose.x - self.pose.x, lead.found.pose.y - self.pose.y)
            self.velocity = (self.velocity + move) / 2
        if not self.lost:
            self._accept(picture, lead, match)
            return Sighting(self.pose, min(match, 1.0), False)
        if self.in_sight:
            self.pose = lead.found.pose
        # Resuming takes more than holding on does, and the score keeps to the lost side meanwhile.
        return Sighting(self.pose, match * self.lost_below / needed, True)

    def zoom(self, across: float, down: float) -> None:
        self.pose = self.pose.zoomed(across, down)
        self.last_sure = self.last_sure.zoomed(across, down)
        self.velocity = complex(self.velocity.real * across, self.velocity.imag * down)
        self.shape.first_aspect *= across / down

    def _examine(self, picture: Bytes, around: Pose) -> Lead:
        found = self.locator.find(picture, around)
        look, likeness = self.shape.inspect(picture, found.pose)
        return Lead(found, look, found.evidence + likeness)

    def _match(self, lead: Lead) -> float:
        return max(lead.evidence, 0.0) / max(self.usual_evidence, _LEAST_EVIDENCE)

    def _seek(self, picture: Bytes, local: Lead) -> Lead | None:
        """A clearly better lead than `local`, from at most four more windows."""
        places = [(search.nearby(self.last_sure, self.attempts), _NEARBY_MATCH)]
        if self.lost:
            height, width, _ = picture.shape
            places += [(search.anywhere(self.last_sure, self.attempts, width, height), _FAR_MATCH)]
        self.attempts += 1
        for place, enough in places:
            needed = max(enough, _RIVAL_LEAD * self._match(local))
            glimpse = self._examine(picture, place.centred_within(picture))
            # The taper dims whatever is off centre, so a fair verdict takes a second look.
            if self._match(glimpse) >= _WORTH_CENTRING * needed:
                rival = self._examine(picture, glimpse.found.pose)
                if self._match(rival) >= needed:
                    return rival
        return None

    def _accept(self, picture: Bytes, lead: Lead, match: float) -> None:
        """Move to the candidate, and learn from it as far as it can be trusted."""
        trust = min((match - self.lost_below) / (_SURE - self.lost_below), 1.0)
        found = lead.found
        fitted = self.shape.fit(lead.look, found.pose, trust)
        self.pose = _within_limits(fitted, found.pose, picture)
        self.spin = _SPIN * (self.spin + (self.pose.angle - found.pose.angle) / 2)
        if match >= _SURE:
            self.last_sure, self.attempts = self.pose, 0

        # Early frames count for more, so that the first one does not outweigh them for long.
        self.frames_held += 1
        rate = trust * max(self.rate, _WARM / (self.frames_held + 4))
        self.locator.learn(found, rate, min(_COLOUR_HASTE * trust * self.rate, 1.0))
        if self.frames_held % _SHAPE_EVERY == 0:
            self.shape.learn(picture, self.pose, min(_SHAPE_EVERY * _SHAPE_HASTE * rate, 1.0))
        settling = max(_USUAL * trust * self.rate, 1 / (self.frames_held + 1))
        self.usual_evidence += settling * (lead.evidence - self.usual_evidence)


def _within_limits(fitted: Pose, before: Pose, picture: Bytes) -> Pose:
    """`before`, if the fit shrinks a speck or swells a box that is far larger than the frame."""
    too_small = fitted.side < min(before.side, _SHORTEST_SIDE)
    too_large = fitted.side > max(before.side, 2 * max(picture.shape))
    return before if too_small or too_large else fitted
