"""How well many targets were followed: MOTA, IDF1 and HOTA, as TrackEval computes them.

MOTA is from Bernardin and Stiefelhagen, IDF1 from Ristani et al., and HOTA from Luiten et al.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags, Ints, Reals
from findling.core.boxes import iou
from findling.data.tracks.record import Tracks
from findling.metrics.assignment import max_weight_matching

_ROUNDING = np.finfo(np.float64).eps
_MATCH_IOU = 0.5
_HOTA_IOUS = np.arange(0.05, 0.99, 0.05)


@dataclass(frozen=True, eq=False)
class MultiTargetScore:
    """Counts, from which the measures follow. Add two scores to pool their sequences.

    Attributes:
        identified: boxes that match under the best one-to-one pairing of whole identities.
        hota_matched, hota_associated: at each of 19 IoUs, the matches, and the sum over them of
            how well their two identities agree.
    """

    true_boxes: int
    found_boxes: int
    matched: int
    switches: int
    identified: int
    hota_matched: Doubles
    hota_associated: Doubles

    @property
    def misses(self) -> int:
        return self.true_boxes - self.matched

    @property
    def false_alarms(self) -> int:
        return self.found_boxes - self.matched

    @property
    def mota(self) -> float:
        return (self.matched - self.false_alarms - self.switches) / max(self.true_boxes, 1)

    @property
    def idf1(self) -> float:
        return 2 * self.identified / max(self.true_boxes + self.found_boxes, 1)

    @property
    def hota(self) -> float:
        boxes = np.maximum(self.true_boxes + self.found_boxes - self.hota_matched, 1)
        return float(np.sqrt(self.hota_associated / boxes).mean())

    def __add__(self, other: "MultiTargetScore") -> "MultiTargetScore":
        return MultiTargetScore(
            *(a + b for a, b in zip(astuple(self), astuple(other), strict=True))
        )


class _Meeting(NamedTuple):
    """One frame's true and found identities, and the pairs of them that overlap."""

    true_ids: Ints
    found_ids: Ints
    pairs: tuple[Ints, ...]
    ious: Reals

    def overlaps(self) -> Doubles:
        matrix = np.zeros((len(self.true_ids), len(self.found_ids)))
        matrix[self.pairs] = self.ious
        return matrix


def score_multi_target(found: Tracks, truth: Tracks) -> MultiTargetScore:
    """Lost rows do not count, on either side. Labels are not compared."""
    found, truth = _renumbered(found[~found.lost]), _renumbered(truth[~truth.lost])
    meetings = []
    for true_rows, found_rows in _shared_frames(truth, found):
        overlaps = iou(truth.boxes[true_rows], found.boxes[found_rows])
        pairs = overlaps.nonzero()
        meetings.append(
            _Meeting(truth.ids[true_rows], found.ids[found_rows], pairs, overlaps[pairs])
        )
    lives = np.bincount(truth.ids)[:, None] + np.bincount(found.ids)
    return MultiTargetScore(
        len(truth),
        len(found),
        *_clear(meetings, len(lives)),
        _identified(meetings, lives.shape),
        *_hota(meetings, lives),
    )


def without_distractors(found: Tracks, truth: Tracks, distractors: Flags) -> Tracks:
    """Drop the found boxes that match a distractor among the truth, such as a reflection."""
    kept = ~found.lost
    if distractors.any():
        for true_rows, found_rows in _shared_frames(truth, found):
            overlaps = iou(truth.boxes[true_rows], found.boxes[found_rows]) * kept[found_rows]
            rows, cols = max_weight_matching(overlaps * (overlaps >= _MATCH_IOU - _ROUNDING))
            kept[found_rows[cols[distractors[true_rows[rows]]]]] = False
    return found[kept]


def _clear(meetings: list[_Meeting], true_count: int) -> tuple[int, int]:
    """Matches and identity switches. A pair that held in the last frame is kept if it can be."""
    matched = switches = 0
    ever, just_now = np.full((2, true_count), -1)
    for meeting in meetings:
        overlaps = meeting.overlaps()
        continues = just_now[meeting.true_ids][:, None] == meeting.found_ids
        rows, cols = max_weight_matching(
            (overlaps + 1000 * continues) * (overlaps >= _MATCH_IOU - _ROUNDING)
        )
        true_ids, found_ids = meeting.true_ids[rows], meeting.found_ids[cols]
        matched += len(rows)
        switches += int(((ever[true_ids] >= 0) & (ever[true_ids] != found_ids)).sum())
        just_now[:] = -1
        ever[true_ids] = just_now[true_ids] = found_ids
    return matched, switches


def _identified(meetings: list[_Meeting], shape: tuple[int, ...]) -> int:
    together = np.zeros(shape)
    for meeting in meetings:
        together[np.ix_(meeting.true_ids, meeting.found_ids)] += meeting.overlaps() >= _MATCH_IOU
    return int(together[max_weight_matching(together)].sum())


def _hota(meetings: list[_Meeting], lives: Ints) -> tuple[Doubles, Doubles]:
    """`lives` holds, for each true and each found identity, the sum of their lengths."""
    shared = np.zeros(lives.shape)
    for meeting in meetings:
        rows, cols = meeting.pairs
        overlaps = meeting.overlaps()
        rivals = overlaps.sum(axis=1)[rows] + overlaps.sum(axis=0)[cols] - meeting.ious
        shared[meeting.true_ids[rows], meeting.found_ids[cols]] += meeting.ious / rivals
    alignment = shared / (lives - shared)

    matches: dict[tuple[int, int], Doubles] = {}
    for meeting in meetings:
        overlaps = meeting.overlaps()
        rows, cols = max_weight_matching(
            alignment[np.ix_(meeting.true_ids, meeting.found_ids)] * overlaps
        )
        for row, col in zip(rows, cols, strict=True):
            pair = meeting.true_ids[row], meeting.found_ids[col]
            counts = matches.setdefault(pair, np.zeros(len(_HOTA_IOUS)))
            counts += overlaps[row, col] >= _HOTA_IOUS - _ROUNDING
    matched, associated = np.zeros((2, len(_HOTA_IOUS)))
    for pair, counts in matches.items():
        matched += counts
        associated += counts * counts / (lives[pair] - counts)
    return matched, associated


def _shared_frames(truth: Tracks, found: Tracks) -> Iterator[tuple[Ints, Ints]]:
    found_rows = found.rows_by_frame()
    for frame, true_rows in truth.rows_by_frame().items():
        if frame in found_rows:
            yield true_rows, found_rows[frame]


def _renumbered(tracks: Tracks) -> Tracks:
    return replace(tracks, ids=np.unique(tracks.ids, return_inverse=True)[1])
