"""Many targets on the MOT15 sequences, pooled, beside SORT, ByteTrack, OC-SORT and norfair.

    FINDLING_DATA=... python benchmarks/tracking_multi.py

The peers are the packages `trackers` and `norfair`; one that is not installed is left out. Every
tracker gets the same detections and the true frame rate. Findling runs with its defaults. A peer
needs scores from 0 to 1, so it runs at each scale in `SCALES` and keeps its best result.
"""

import configparser
import logging
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial, reduce
from importlib.util import find_spec
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np

import findling
from findling import Tracks
from findling.data.parsing.tables import read_table
from findling.data.tracks.reading import table_tracks
from findling.metrics.multi_target import MultiTargetScore
from findling.tracking.multi.smoothing import FILLED_SCORE
from findling.workflow.tracking.ground_truth import TrackGroundTruth

SCALES = {"det.txt": (50, 100), "det_frcnn.txt": (1,)}


class Clip(NamedTuple):
    folder: Path
    detections: Path
    fps: float
    length: int


Run = Callable[[Clip], list[Tracks]]


def ours(clip: Clip, filled: bool = True, **options: object) -> list[Tracks]:
    options = {"detections": clip.detections, "fps": clip.fps, **options}
    frames = [step.tracks for step in findling.track(clip.folder / "video.mp4", **options)]
    return frames if filled else [tracks[tracks.scores != FILLED_SCORE] for tracks in frames]


def scaled_detections(clip: Clip, scale: float) -> Iterator[Tracks]:
    found = table_tracks(read_table(clip.detections))
    found.scores = (found.scores / scale).clip(0, 1)
    rows = found.rows_by_frame()
    return (found[rows.get(frame, [])] for frame in range(clip.length))


def from_trackers(name: str, scale: float, clip: Clip) -> list[Tracks]:
    import supervision
    import trackers

    tracker, frames = getattr(trackers, name)(frame_rate=clip.fps), []
    for frame, found in enumerate(scaled_detections(clip, scale)):
        kept = tracker.update(supervision.Detections(found.boxes, confidence=found.scores))
        tracks = Tracks(kept.xyxy, frame, kept.tracker_id) if len(kept) else Tracks()
        frames.append(tracks[tracks.ids >= 0])
    return frames


def from_norfair(lowest: float, scale: float, clip: Clip) -> list[Tracks]:
    import norfair

    tracker, frames = norfair.Tracker("iou", distance_threshold=0.7), []
    for frame, found in enumerate(scaled_detections(clip, scale)):
        boxes = found.boxes[found.scores >= lowest].reshape(-1, 2, 2)
        targets = tracker.update([norfair.Detection(box) for box in boxes])
        frames.append(Tracks([t.estimate for t in targets], frame, [t.id for t in targets]))
    return frames


def contenders(file: str) -> dict[str, list[Run]]:
    """Each row of the table, with the runs to take the best of."""
    rows: dict[str, list[Run]] = {
        "Findling": [ours],
        "Findling, gaps not filled": [partial(ours, filled=False)],
        "Findling, online (`hindsight=0`)": [partial(ours, hindsight=0)],
        "Findling, at the video's own 25 frames/s": [partial(ours, fps=None)],
        "Findling, `--detect-every 3`": [partial(ours, detect_every=3)],
    }
    scales = SCALES[file]
    if find_spec("trackers"):
        names = {"SORT": "SORTTracker", "ByteTrack": "ByteTrackTracker", "OC-SORT": "OCSORTTracker"}
        for row, name in names.items():
            rows[f"{row} (trackers)"] = [partial(from_trackers, name, scale) for scale in scales]
    if find_spec("norfair"):
        floors = np.linspace(0, 0.9, 7)
        rows["norfair, best score floor"] = [partial(from_norfair, n, max(scales)) for n in floors]
    return rows


def pooled(run: Run, clips: list[Clip]) -> MultiTargetScore:
    truths = (TrackGroundTruth(clip.folder / "gt" / "gt.txt") for clip in clips)
    found = (dict(enumerate(run(clip))) for clip in clips)
    return reduce(add, map(TrackGroundTruth.score_many, truths, found))


def clips_of(data: Path, file: str) -> Iterator[Clip]:
    for path in sorted(data.glob("tracking/multi/*/seqinfo.ini")):
        info = configparser.ConfigParser()
        info.read(path)
        fps, length = info.getfloat("Sequence", "frameRate"), info.getint("Sequence", "seqLength")
        yield Clip(path.parent, path.parent / "det" / file, fps, length)


def main() -> None:
    logging.disable(logging.WARNING)
    print("| detections | tracker | MOTA | IDF1 | HOTA | missed | false | switches |")
    print("|---" * 8 + "|")
    for file in SCALES:
        clips = list(clips_of(Path(os.environ.get("FINDLING_DATA", "")), file))
        if not clips:
            sys.exit("Set FINDLING_DATA to the folder that holds tracking/multi.")
        for name, runs in contenders(file).items():
            best = max((pooled(run, clips) for run in runs), key=lambda s: s.mota + s.idf1)
            measures = (f"{value:.3f}" for value in (best.mota, best.idf1, best.hota))
            counts = best.misses, best.false_alarms, best.switches
            print(f"| `{file}`", name, *measures, *counts, sep=" | ", end=" |\n", flush=True)


if __name__ == "__main__":
    main()
