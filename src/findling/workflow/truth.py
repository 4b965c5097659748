"""Scoring a run against the true tracks, of one target (OTB) or of many (MOTChallenge)."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from findling.core.arrays import Doubles
from findling.core.errors import FindlingError
from findling.data.otb import otb_boxes
from findling.data.table import read_table
from findling.data.track_reading import TrueTracks, table_truth
from findling.data.tracks import Tracks
from findling.metrics import single_target
from findling.metrics.multi_target import MultiTargetScore, score_multi_target, without_distractors

log = logging.getLogger(__name__)


class Truth:
    """A file of true boxes. Its frames count from the beginning of the footage."""

    def __init__(self, path: Path) -> None:
        table = read_table(path)
        self.path, self.is_single = path, table.width <= 4
        if self.is_single:
            boxes = otb_boxes(table)
            tracks = Tracks(boxes, np.arange(len(boxes)), 1, lost=np.isnan(boxes).any(axis=1))
            self._true = TrueTracks(tracks, np.zeros(len(boxes), np.bool_))
        else:
            self._true = table_truth(table)
        if self._true.tracks.lost.all():
            raise FindlingError(f"{path} holds no true box. Check that it is the right file.")

    def boxes_in(self, frame: int) -> Doubles:
        tracks = self._true.tracks
        boxes: Doubles = tracks.boxes[(tracks.frames == frame) & ~tracks.lost]
        if not len(boxes):
            raise FindlingError(
                f"{self.path} has no box in frame {frame} to start from. Give --box or --start."
            )
        return boxes

    def report(self, found: Mapping[int, Tracks], to_the_end: bool) -> dict[str, Any]:
        """The measures by name, over the frames in `found`, which may be the footage's last."""
        true_last, last = int(self._true.tracks.frames.max()), max(found)
        if (true_last > last and to_the_end) or (true_last < last and self.is_single):
            log.warning(
                "%s ends at frame %d, and the video at frame %d. Only the frames that both have "
                "are scored. Check that they belong together.",
                *(self.path, true_last, last),
            )
        return self._single_report(found) if self.is_single else self._multi_report(found)

    def score_many(self, found: Mapping[int, Tracks]) -> MultiTargetScore:
        played = np.isin(self._true.tracks.frames, list(found))
        truth, distractors = self._true.tracks[played], self._true.distractors[played]
        if truth.lost.all():
            raise FindlingError(f"{self.path} has no box in these frames. Track a labelled span.")
        kept = without_distractors(Tracks.join(list(found.values())), truth, distractors)
        return score_multi_target(kept, truth)

    def _single_report(self, found: Mapping[int, Tracks]) -> dict[str, Any]:
        frames = [frame for frame in found if frame < len(self._true.tracks)]
        boxes = Tracks.join([found[frame] for frame in frames]).boxes
        truth = self._true.tracks.boxes[frames]
        score = single_target.score_single_target(boxes, truth)
        return {
            "precision": score.precision,
            "success_auc": score.success_auc,
            "distances": single_target.DISTANCES.tolist(),
            "precision_curve": single_target.precision_curve(boxes, truth).tolist(),
            "overlaps": single_target.OVERLAPS.round(2).tolist(),
            "success_curve": single_target.success_curve(boxes, truth).tolist(),
        }

    def _multi_report(self, found: Mapping[int, Tracks]) -> dict[str, Any]:
        score = self.score_many(found)
        names = "mota", "idf1", "hota", "true_boxes", "misses", "false_alarms", "switches"
        return {name: getattr(score, name) for name in names}
