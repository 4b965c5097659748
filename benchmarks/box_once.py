"""Detectors that `findling train --box` learns from one box, as a Markdown table.

    FINDLING_DATA=... python benchmarks/box_once.py [--sequences NAME ...] [--keep DIR] [--stride N]

Each is trained on the first half of a sequence, from its first true box, and scored on the labelled
frames of the second half. There is one true box a frame, so a look-alike that is found is false.
Precision and recall are at the model's own threshold. Success AUC is of `findling track --box` over
the whole sequence, alone and with the model. `--validate` keeps to the first half, for tuning.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import FINDLING, data_folder, print_table, run

import findling
from findling.arrays import Doubles
from findling.data.parsing.tables import read_table
from findling.data.tracks.otb import otb_boxes
from findling.metrics.precision import PROTOCOLS, GroundTruth, average_precisions, match_detections
from findling.runtime.parallel.threads import parallel_map

COLUMNS = ["AP50", "precision", "recall", "AUC alone", "AUC with model", "train, s"]
_TRUTH = "groundtruth_rect.txt"


def detection(model: findling.Model, video: Path, truth: Doubles, tested: range) -> list[float]:
    """AP50 by COCO's rules, precision and recall, over the labelled ones of the tested frames."""
    labelled = [index for index in range(tested.start, tested.stop) if np.isfinite(truth[index, 0])]
    wanted, no, protocol = set(labelled[:: tested.step]), np.zeros(1, bool), PROTOCOLS["coco"]
    frames = (frame for frame in findling.Footage(video).frames() if frame.index in wanted)
    answers = parallel_map(lambda frame: (model.detect(frame.pixels, 0), frame.index), frames)
    matches = [
        match_detections(f.boxes, f.scores, GroundTruth(truth[[i]], no, no), protocol)
        for f, i in answers
    ]
    found = sum((one.scores >= model.threshold).sum() for one in matches)
    hits = sum(
        (one.scores[one.contenders[one.true_positive[0]]] >= model.threshold).sum()
        for one in matches
    )
    return [average_precisions(matches, protocol)[0], hits / max(found, 1), hits / len(matches)]


def success(folder: Path, *options: object) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        summary, rows = Path(scratch, "summary.json"), Path(scratch, "rows.csv")
        scoring = "--truth", folder / _TRUTH, "--summary", summary, "-o", rows
        run(FINDLING, "track", folder / "video.mp4", *options, *scoring)
        return float(json.loads(summary.read_text())[0]["scores"]["success_auc"])


def measure(folder: Path, models: Path, options: argparse.Namespace) -> list[float]:
    video, truth = folder / "video.mp4", otb_boxes(read_table(folder / _TRUTH))
    last = len(truth) // 2 if options.validate else len(truth)
    model, fps = models / f"{folder.name}.findling", findling.Footage(video).fps
    box, seconds = ("--box", ",".join(map(str, truth[0]))), np.nan
    if not model.exists():
        budget = ("--budget", options.budget) if options.budget else ()
        span = "--end", last // 2 / fps
        seconds = run(FINDLING, "train", video, *box, *span, *budget, "-o", model).seconds
    scores = detection(findling.load(model), video, truth, range(last // 2, last, options.stride))
    if options.no_tracking:
        return [*scores, np.nan, np.nan, seconds]
    played = *box, "--end", last / fps
    return [*scores, success(folder, *played), success(folder, *played, "--model", model), seconds]


def rows(folders: list[Path], models: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    def row(name: str, figures: list[float]) -> list[str]:
        cells = [f"{figure:.3f}" for figure in figures[:-1]] + [f"{figures[-1]:.0f}"]
        return [name, *(cell.replace("nan", "") for cell in cells)]

    measured = []
    for folder in folders:
        print(folder.name, file=sys.stderr)
        measured.append(measure(folder, models, options))
        yield row(folder.name, measured[-1])
    yield row("mean", np.mean(measured, axis=0).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sequences", nargs="+", metavar="NAME")
    parser.add_argument("--keep", type=Path, help="a folder for the models; those in it are reused")
    parser.add_argument("--stride", type=int, default=1, help="test every Nth labelled frame")
    parser.add_argument("--budget", type=float, help="seconds; default: the command's own")
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--no-tracking", action="store_true")
    options = parser.parse_args()
    root = data_folder() / "tracking" / "single"
    names = options.sequences or sorted(path.parent.name for path in root.glob("*/video.mp4"))
    with tempfile.TemporaryDirectory() as scratch:
        models = options.keep or Path(scratch)
        print_table(["sequence", *COLUMNS], rows([root / name for name in names], models, options))


if __name__ == "__main__":
    main()
