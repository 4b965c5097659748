"""How well many targets were followed: MOTA, IDF1 and HOTA, as TrackEval computes them.

They are from Bernardin and Stiefelhagen (2008), Ristani et al. (2016) and Luiten et al. (2021).
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags, Ints, Reals
from findling.core.boxes import iou
from findling.data.tracks.record import Tracks
from findling.metrics.matching import max_weight_matching

_EPSILON = np.finfo(np.float64).eps
_MATCH_IOU, _CONTINUITY_BONUS = 0.5, 1000
_HOTA_IOUS = np.arange(0.05, 0.99, 0.05)


@dataclass(frozen=True, eq=False)
class MultiTargetScore:
    """Counts, from which the metrics follow. Add two scores to pool their sequences.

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


class _FrameOverlaps(NamedTuple):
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
    """The score of found tracks. Lost rows do not count on either side, nor do labels."""
    found, truth = _renumbered(found[~found.lost]), _renumbered(truth[~truth.lost])
    frames = []
    for true_rows, found_rows in _shared_frames(truth, found):
        overlaps = iou(truth.boxes[true_rows], found.boxes[found_rows])
        pairs = overlaps.nonzero()
        frames.append(
            _FrameOverlaps(truth.ids[true_rows], found.ids[found_rows], pairs, overlaps[pairs])
        )
    lengths = np.bincount(truth.ids)[:, None] + np.bincount(found.ids)
    return MultiTargetScore(
        len(truth),
        len(found),
        *_clear_mot(frames, len(lengths)),
        _identified(frames, lengths.shape),
        *_hota(frames, lengths),
    )


def without_distractors(found: Tracks, truth: Tracks, distractors: Flags) -> Tracks:
    """Drop the found boxes that match a distractor among the truth, such as a reflection."""
    kept = ~found.lost
    if distractors.any():
        for true_rows, found_rows in _shared_frames(truth, found):
            overlaps = iou(truth.boxes[true_rows], found.boxes[found_rows]) * kept[found_rows]
            rows, cols = max_weight_matching(overlaps * (overlaps >= _MATCH_IOU - _EPSILON))
            kept[found_rows[cols[distractors[true_rows[rows]]]]] = False
    return found[kept]


def _clear_mot(frames: list[_FrameOverlaps], true_count: int) -> tuple[int, int]:
    """Matches and identity switches. A pair that held in the last frame is kept if it can be."""
    matched = switches = 0
    last_match, previous_match = np.full((2, true_count), -1)
    for frame in frames:
        overlaps = frame.overlaps()
        continues = previous_match[frame.true_ids][:, None] == frame.found_ids
        gains = (overlaps + _CONTINUITY_BONUS * continues) * (overlaps >= _MATCH_IOU - _EPSILON)
        rows, cols = max_weight_matching(gains)
        true_ids, found_ids = frame.true_ids[rows], frame.found_ids[cols]
        matched += len(rows)
        switches += int(((last_match[true_ids] >= 0) & (last_match[true_ids] != found_ids)).sum())
        previous_match[:] = -1
        last_match[true_ids] = previous_match[true_ids] = found_ids
    return matched, switches


def _identified(frames: list[_FrameOverlaps], shape: tuple[int, ...]) -> int:
    overlap_counts = np.zeros(shape)
    for frame in frames:
        overlap_counts[np.ix_(frame.true_ids, frame.found_ids)] += frame.overlaps() >= _MATCH_IOU
    return int(overlap_counts[max_weight_matching(overlap_counts)].sum())


def _hota(frames: list[_FrameOverlaps], lengths: Ints) -> tuple[Doubles, Doubles]:
    """HOTA's matches and association sums. `lengths` adds each true and found track's length."""
    shared = np.zeros(lengths.shape)
    for frame in frames:
        rows, cols = frame.pairs
        overlaps = frame.overlaps()
        union = overlaps.sum(axis=1)[rows] + overlaps.sum(axis=0)[cols] - frame.ious
        shared[frame.true_ids[rows], frame.found_ids[cols]] += frame.ious / union
    alignment = shared / (lengths - shared)

    matches: dict[tuple[int, int], Doubles] = {}
    for frame in frames:
        overlaps = frame.overlaps()
        gains = alignment[np.ix_(frame.true_ids, frame.found_ids)] * overlaps
        rows, cols = max_weight_matching(gains)
        for row, col in zip(rows, cols, strict=True):
            pair = frame.true_ids[row], frame.found_ids[col]
            counts = matches.setdefault(pair, np.zeros(len(_HOTA_IOUS)))
            counts += overlaps[row, col] >= _HOTA_IOUS - _EPSILON
    matched, associated = np.zeros((2, len(_HOTA_IOUS)))
    for pair, counts in matches.items():
        matched += counts
        associated += counts * counts / (lengths[pair] - counts)
    return matched, associated


def _shared_frames(truth: Tracks, found: Tracks) -> Iterator[tuple[Ints, Ints]]:
    found_rows = found.rows_by_frame()
    for frame, true_rows in truth.rows_by_frame().items():
        if frame in found_rows:
            yield true_rows, found_rows[frame]


def _renumbered(tracks: Tracks) -> Tracks:
    return replace(tracks, ids=np.unique(tracks.ids, return_inverse=True)[1])
