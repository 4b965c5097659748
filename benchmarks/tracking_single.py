"""Findling's trackers of one target beside OpenCV's and dlib's, as a Markdown table.

    pip install opencv-contrib-python-headless dlib-bin
    FINDLING_DATA=... python benchmarks/tracking_single.py [TRACKER ...] [--sequences NAME ...]

One pass from the first true box, on one thread. Frames are decoded beforehand, and a tracker that
gives up keeps its last box. Accuracy is the mean over the sequences; the rate is all frames over
all CPU time, starting included and one-off compiling left out.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from measuring import print_table
from threadpoolctl import threadpool_limits

from findling.arrays import Pixels, Reals
from findling.data.parsing.tables import read_table
from findling.data.tracks.otb import otb_boxes
from findling.media.video.footage import Footage
from findling.metrics.single_target import SingleTargetScore, score_single_target
from findling.tracking.single.tracker import METHODS, Tracker

Follow = Callable[[Sequence[Pixels], Reals], Iterator[Reals]]
"""From frames and the box in the first, the box in each later frame."""


def follow_with_findling(method: str, frames: Sequence[Pixels], box: Reals) -> Iterator[Reals]:
    tracker = Tracker(frames[0], box, method)
    for frame in frames[1:]:
        yield tracker.update(frame).box


def follow_with_opencv(method: str, frames: Sequence[Pixels], box: Reals) -> Iterator[Reals]:
    import cv2

    cv2.setNumThreads(1)
    tracker: Any
    if method == "csrt":
        tracker = cv2.TrackerCSRT.create()
    else:
        settings = cv2.TrackerKCF.Params()
        settings.detect_thresh = 0
        tracker = cv2.TrackerKCF.create(settings)
    tracker.init(frames[0], [round(x) for x in (*box[:2], *(box[2:] - box[:2]))])
    for frame in frames[1:]:
        held, (x, y, width, height) = tracker.update(frame)
        if held:
            box = np.array([x, y, x + width, y + height], float)
        yield box


def follow_with_dlib(frames: Sequence[Pixels], box: Reals) -> Iterator[Reals]:
    import dlib  # type: ignore[import-untyped]

    # dlib's right and bottom are the last pixels inside.
    tracker = dlib.correlation_tracker()
    tracker.start_track(frames[0], dlib.drectangle(*box[:2], *(box[2:] - 1)))
    for frame in frames[1:]:
        tracker.update(frame)
        found = tracker.get_position()
        yield np.array([found.left(), found.top(), found.right() + 1, found.bottom() + 1])


TRACKERS: dict[str, Follow] = {
    **{method: partial(follow_with_findling, method) for method in METHODS},
    "opencv-csrt": partial(follow_with_opencv, "csrt"),
    "opencv-kcf": partial(follow_with_opencv, "kcf"),
    "dlib": follow_with_dlib,
}


@dataclass
class Results:
    scores: dict[str, SingleTargetScore] = field(default_factory=dict)
    frames: int = 0
    seconds: float = 0.0

    def add(self, name: str, follow: Follow, frames: Sequence[Pixels], truth: Reals) -> None:
        list(follow(frames[:8], truth[0]))  # Imports and compiles.
        began = time.process_time()
        boxes = [truth[0], *follow(frames, truth[0])]
        self.seconds += time.process_time() - began
        self.frames += len(frames)
        self.scores[name] = score_single_target(np.array(boxes), truth)


def measure(trackers: Sequence[str], folders: Sequence[Path]) -> dict[str, Results]:
    """Trackers take turns on each sequence, so that a change in the machine's pace hits all."""
    by_tracker = {name: Results() for name in trackers}
    for folder in folders:
        print(folder.name, file=sys.stderr)
        rgb = [frame.pixels for frame in Footage(folder / "video.mp4").frames()]
        bgr = [np.ascontiguousarray(pixels[..., ::-1]) for pixels in rgb]
        truth = otb_boxes(read_table(folder / "groundtruth_rect.txt"))
        for name, results in by_tracker.items():
            results.add(folder.name, TRACKERS[name], bgr if "opencv" in name else rgb, truth)
    return by_tracker


def report(by_tracker: dict[str, Results], sequences: Sequence[str]) -> None:
    print_table(
        ["tracker", "precision at 20 px", "success AUC", "frames/s"],
        [
            [
                name,
                f"{mean(score.precision for score in results.scores.values()):.3f}",
                f"{mean(score.success_auc for score in results.scores.values()):.3f}",
                f"{results.frames / results.seconds:.0f}",
            ]
            for name, results in by_tracker.items()
        ],
    )
    print_table(
        ["success AUC", *by_tracker],
        [
            [name, *(f"{results.scores[name].success_auc:.3f}" for results in by_tracker.values())]
            for name in sequences
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trackers", nargs="*", help=f"of {', '.join(TRACKERS)}; default: all")
    parser.add_argument("--sequences", nargs="+", metavar="NAME")
    options = parser.parse_args()
    if unknown := set(options.trackers) - set(TRACKERS):
        parser.error(f"There is no tracker {unknown.pop()}. Choose from {', '.join(TRACKERS)}.")
    root = Path(os.environ.get("FINDLING_DATA", "")) / "tracking" / "single"
    if not root.is_dir():
        parser.error("Set FINDLING_DATA to the folder that holds tracking/single.")
    sequences = options.sequences or sorted(path.parent.name for path in root.glob("*/video.mp4"))
    os.environ["FINDLING_THREADS"] = "1"
    with threadpool_limits(1):
        by_tracker = measure(
            options.trackers or list(TRACKERS), [root / name for name in sequences]
        )
    report(by_tracker, sequences)


if __name__ == "__main__":
    main()
