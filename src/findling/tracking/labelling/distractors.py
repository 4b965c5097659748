"""Finding the others of an object's kind, so that they are not learnt as background.

To leave out a piece of background costs little, and to learn a fellow as background costs much.
So this errs on the side of finding too many.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Pixels, Reals
from findling.core import boxes as geometry
from findling.core.nms import nms, overlaps_any
from findling.tracking.labelling.template import ANGLES, Lens
from findling.tracking.single.windows import RotatedBox

_ZOOMS = 1.25 ** np.arange(-2, 3)
_MIN_ZOOM = 0.7
# A look-alike has a share of the object's own match. A turned one needs a greater share, since
# there are many ways to turn. From the last share up, it counts even if chance would give as much.
# The shares are low because the search is on a grid, and its own match is taken at the very place.
_SHARE, _TURNED_SHARE, _CERTAIN_SHARE = 0.35, 0.4, 0.6
_TURNED_LEAD = 3.0  # Over chance, in standard deviations. Any long edge fits some turn fairly well.
_RIGID = 0.6  # The length of the mean of unit looks that hardly differ.
_FELLOWS, _FELLOWS_WEIGHT = 6, 1.5
_CROWD, _MAX_FAINT, _FAINT_SHARE = 3, 30, 0.7
_MAX_IOU, _MAX_COVERED = 0.3, 0.55


class BoxedFrame(NamedTuple):
    picture: Pixels
    box: Doubles


class DistractorFinder:
    """The mean look of some examples and of their mirror images, at every angle."""

    def __init__(self, examples: Sequence[BoxedFrame]) -> None:
        size = np.median([geometry.sizes(box) for _, box in examples], axis=0)
        self._lens = Lens(examples[0].picture, size)
        self._looks = self._mean_looks(examples)
        is_rigid = np.linalg.norm(self._looks[0]) > _RIGID
        picture, box = examples[0]
        if is_rigid:
            # This mean holds the individual's every speck. Its likest fellows even those out.
            fellows = self._search(picture, box, box[None], 0, math.inf)[:_FELLOWS]
            if len(fellows):
                weight = _FELLOWS_WEIGHT * len(fellows) / _FELLOWS
                self._looks += weight * self._mean_looks([BoxedFrame(picture, b) for b in fellows])
        fits = [self._lens.fit(self._looks[0], self._lens.look(*example)) for example in examples]
        self._own = float(np.median(fits))
        # Even so it fits itself far better than any fellow can. Where several are plainly alike,
        # a faint likeness is more likely one of them than chance.
        self._is_in_crowd = (
            is_rigid
            and len(self._search(picture, box, box[None], _SHARE * self._own, math.inf)) >= _CROWD
        )

    def others(self, picture: Pixels, like: Doubles, known: Reals) -> Reals:
        """The boxes of look-alikes, about as large as the box `like`, that are not `known`."""
        height, width, _ = picture.shape
        own, faint = self._own, _MAX_FAINT if self._is_in_crowd else 0
        boxes = self._search(picture, like, known, _SHARE * own, _TURNED_SHARE * own, own, faint)
        return geometry.clip(boxes, width, height)

    def _mean_looks(self, examples: Sequence[BoxedFrame]) -> Floats:
        sides = [
            self._lens.turned_looks(*each, flip) for each in examples for flip in (False, True)
        ]
        mean: Floats = np.mean(sides, axis=0)
        return mean

    def _search(
        self,
        picture: Pixels,
        like: Doubles,
        known: Reals,
        least: float,
        least_turned: float,
        own: float = math.inf,
        faint: int = 0,
    ) -> Doubles:
        """Likest first. Up to `faint` more are added that fall a little short."""
        boxes, matches, upright, spread = self._matches(picture, like)
        # The best of so many places lies about so many standard deviations up, by chance.
        places = math.prod(picture.shape[:2]) / (2 * self._lens.cell) ** 2
        chance = spread * math.sqrt(2 * math.log(max(places, 100)))
        least = max(least, min(chance, _CERTAIN_SHARE * own))
        least_turned = max(least_turned, chance + _TURNED_LEAD * spread)
        lowest = least * (_FAINT_SHARE if faint else 1)
        alike = np.flatnonzero(matches >= np.where(upright, lowest, least_turned))
        alike = alike[np.argsort(-matches[alike])]
        alike = alike[~overlaps_any(boxes[alike], known, _MAX_IOU, _MAX_COVERED)]
        alike = alike[nms(boxes[alike], _MAX_IOU, _MAX_COVERED)]
        return boxes[alike[: np.count_nonzero(matches[alike] >= least) + faint]]

    def _matches(self, picture: Pixels, like: Doubles) -> tuple[Doubles, Floats, Flags, float]:
        """Each fair place's box and match, and whether it is upright; and the matches' spread."""
        lens, boxes, matches, turns, spreads = self._lens, [], [], [], []
        width, height = lens.size
        sizes = geometry.sizes(np.array([RotatedBox(0, 0, width, height, a).box() for a in ANGLES]))
        for zoom in _ZOOMS * max(math.sqrt(geometry.areas(like) / lens.size.prod()), _MIN_ZOOM):
            found, centres = lens.compare(picture, zoom, self._looks, ANGLES)
            spreads.append(found[..., 0].std())
            rows, cols, turn = np.nonzero(found > 2 * spreads[-1])
            boxes.append(geometry.from_centres(centres[rows, cols], zoom * sizes[turn]))
            matches.append(found[rows, cols, turn])
            turns.append(turn)
        upright = np.concatenate(turns) == 0
        return np.concatenate(boxes), np.concatenate(matches), upright, float(np.mean(spreads))
