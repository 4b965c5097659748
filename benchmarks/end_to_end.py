"""Every method and command, from the shell and from Python, cold and warm, beside the peers.

    apt install forensics-samples-files g++ libopencv-contrib-dev
    python -m venv cv4 && cv4/bin/pip install opencv-contrib-python-headless==4.14.0.94
    FINDLING_DATA=... python benchmarks/end_to_end.py VOC2007 --opencv cv4/bin/python --work FOLDER

It rewrites the tables of docs/speed.md, which also gives the method. Single steps can be named
with --steps; the later ones use the models that `train` has left in FOLDER.
"""

import argparse
import compileall
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from end_to_end_inputs import DOG, LOOPS, PICTURES, Inputs
from measuring import FINDLING, build_cv_dpm, data_folder, print_table, run

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/speed.md"
SOURCES = ["thumbnail", "12 MP", "1,000 pictures", "1080p video"]
TRAINED = ["auto", "ssd", "yolo1", "yolo2", "heatmap", "dpm", "ism", "udn"]
BUDGET = 30
PEER_NAMES = {"yolov5n": "YOLOv5n", "hog": "OpenCV HOG", "darknet": "OpenCV DNN", None: "none"}
PEER_NAMES |= {"cv::dpm": "cv::dpm", "csrt": "OpenCV CSRT", "kcf": "OpenCV KCF"}
RATES = ["model", "bare search, pictures/s", "efficiency", "without start-up and decoding"]
RATES += ["speed-up on two cores", "without start-up", "speed-up of two processes"]

Row = Sequence[object]
Table = tuple[Row, Sequence[Row]]


class Times(NamedTuple):
    """Seconds as a new process, and with everything loaded."""

    command: float
    library: float


def figure(seconds: float, peer: float | None = None) -> str:
    text = f"{seconds:.3f}" if seconds < 0.1 else f"{seconds:.{2 if seconds < 10 else 1}f}"
    return f"{text} ({peer / seconds:.1f}x)" if peer else text


def command(*words: object, **environment: str) -> float:
    """The median of three runs, unless one is long."""
    times = [run(FINDLING, *words, **environment).seconds]
    if times[0] < 2.5:
        times += [run(FINDLING, *words, **environment).seconds for _ in range(2)]
    return median(times)


def cold_command(*words: object) -> float:
    with tempfile.TemporaryDirectory() as empty:
        return run(FINDLING, *words, NUMBA_CACHE_DIR=empty).seconds


def library(*words: object, cold: bool = False, **environment: str) -> list[float]:
    with tempfile.TemporaryDirectory() as empty:
        environment |= {"NUMBA_CACHE_DIR": empty} if cold else {}
        done = run(sys.executable, HERE / "end_to_end_library.py", *words, **environment)
    return json.loads(done.output)


def rates(model: object, folder: Path, start_up: float, one_core: float, all_cores: float) -> Row:
    """The command's seconds over the folder, against the bare detector's."""

    def bare(_: int) -> list[float]:
        return library("bare", model, folder, FINDLING_THREADS="1", OMP_NUM_THREADS="1")

    decoding, searching = bare(0)
    with ThreadPoolExecutor(2) as pool:
        side_by_side = fmean(map(sum, pool.map(bare, range(2))))
    efficiencies = searching / one_core, (decoding + searching) / (one_core - start_up)
    gains = one_core / all_cores, (one_core - start_up) / (all_cores - start_up)
    return [
        f"{1 / searching:.0f}",
        *(f"{PICTURES * efficiency:.0%}" for efficiency in efficiencies),
        *(f"{gain:.2f}" for gain in (*gains, 2 * (decoding + searching) / side_by_side)),
    ]


@dataclass(frozen=True)
class Benchmark:
    inputs: Inputs
    opencv: str
    only: tuple[str, ...]

    @property
    def darknet(self) -> Path:
        return data_folder() / "darknet/trained/yolo-fastest-1.1/yolo-fastest-1.1.cfg"

    def model(self, method: str) -> Path:
        return self.inputs[f"models/{method}.findling"]

    def detectors(self) -> Iterator[tuple[str, object, str | None]]:
        """Each one's name, file and peer."""
        peers = {"dpm": "hog", "ism": None, "udn": "cv::dpm"}
        released = data_folder() / "voc-release5/models/inriaperson_final.mat"
        everything = [
            *((method, self.model(method), peers.get(method, "yolov5n")) for method in TRAINED),
            ("person", "person", "hog"),
            (released.name, released, "cv::dpm"),
            (self.darknet.name, self.darknet, "darknet"),
        ]
        return (row for row in everything if not self.only or row[0] in self.only)

    @cache  # noqa: B019
    def peer(self, name: str | None, source: Path) -> Times:
        """A peer does the first few pictures or frames, and their time is scaled up to all."""
        if name is None:
            return Times(0, 0)
        frames, few = sorted(self.inputs["frames"].iterdir()), 4 if name == "cv::dpm" else 40
        items, count = [source], 1
        if source.is_dir():
            items, count = sorted(source.iterdir())[:: PICTURES // few], PICTURES
        elif source.suffix == ".mp4":
            items, count = frames[:1] if name == "cv::dpm" else items, len(frames)
        thumbnail = self.inputs.sources[0]
        done = run(*self._peer_command(name), thumbnail, thumbnail, *items)
        _, warm, *each = (float(line) / 1000 for line in done.output.split())
        work = count * fmean(each)
        return Times(done.seconds - 2 * warm - sum(each) + work, work)

    def _peer_command(self, name: str) -> Row:
        if name == "cv::dpm":
            cascade = data_folder() / "voc-release5/opencv-cascade/inriaperson.xml"
            return self.inputs["cv_dpm"], cascade, os.cpu_count()
        python = sys.executable if name == "yolov5n" else self.opencv
        return python, HERE / "end_to_end_peers.py", self.darknet if name == "darknet" else name

    def train(self) -> dict[str, Table]:
        def row(method: str) -> Row:
            budget = [] if method == "auto" else ["--budget", BUDGET]
            words = "train", self.inputs["people.json"], "-o", self.model(method)
            done = run(FINDLING, *words, "--method", method, *budget)
            return (
                f"`{method}`",
                BUDGET if budget else "automatic",
                figure(done.seconds),
                int(done.megabytes),
            )

        methods = [method for method in TRAINED if not self.only or method in self.only]
        return {"train": (["method", "budget, s", "seconds", "peak MB"], list(map(row, methods)))}

    def detect(self) -> dict[str, Table]:
        thumbnail, _, folder, _ = sources = self.inputs.sources
        shell, python, folders = [], [], []
        for name, model, peer in self.detectors():
            words = "detect", model, "-o", self.inputs["found.csv"], "--overwrite"
            run(FINDLING, *words, thumbnail)
            theirs = [self.peer(peer, source) for source in sources]
            commands = [command(*words, source) for source in sources]
            alone = command(*words, folder, "--threads", 1)
            first, *calls = library("detect", model, *sources, cold=True)
            lead, cold = (f"`{name}`", PEER_NAMES[peer]), cold_command(*words, thumbnail)
            shell.append([*lead, figure(cold), *map(figure, commands, (t.command for t in theirs))])
            python.append([*lead, figure(first), *map(figure, calls, (t.library for t in theirs))])
            folders.append([lead[0], *rates(model, folder, commands[0], alone, commands[2])])
            print(shell[-1], python[-1], folders[-1], sep="\n", file=sys.stderr)
        header = ["model", "peer", "cold", *SOURCES]
        return {"shell": (header, shell), "python": (header, python), "folder": (RATES, folders)}

    def track(self) -> dict[str, Table]:
        clip, box = self.inputs["looped.mp4"], ",".join(map(str, DOG))
        count, rows = LOOPS * len(list(self.inputs["frames"].iterdir())), []
        for method, peer in (("auto", "csrt"), ("csk", "kcf"), ("kcf", "kcf")):
            done = run(self.opencv, HERE / "end_to_end_peers.py", peer, box, clip)
            each = [float(line) / 1000 for line in done.output.split()]
            work = count * fmean(each)
            theirs = Times(done.seconds - sum(each) + work, work)
            words, keywords = ["--box", box, "--method", method], f"box={DOG}, method={method!r}"
            row = self._tracking(clip, words, keywords, theirs)
            rows.append([f"`--box`, `{method}`", PEER_NAMES[peer], *row])
        video, model = self.inputs.sources[-1], self.model("auto")
        keywords = f"model=findling.load({str(model)!r})"
        row = self._tracking(video, ["--model", model], keywords, self.peer("yolov5n", video))
        rows.append(["`--model`, `auto`", "Faster R-CNN alone", *row])
        header = [
            "tracker",
            "peer",
            "command, cold",
            "command, warm",
            "Python, cold",
            "Python, warm",
        ]
        return {"track": (header, rows)}

    def _tracking(self, clip: Path, words: Row, keywords: str, theirs: Times) -> Row:
        words = "track", clip, *words, "-o", self.inputs["tracks.csv"], "--overwrite"
        statement = f"for _ in findling.track({str(clip)!r}, {keywords}): pass"
        cold, warm = library("twice", statement, cold=True)
        run(FINDLING, *words)
        commands = figure(cold_command(*words)), figure(command(*words), theirs.command)
        return *commands, figure(cold), figure(warm, theirs.library)

    def others(self) -> dict[str, Table]:
        at, model = self.inputs.__getitem__, self.model("ssd")
        voc, people, onnx, coco = map(at, ("voc", "people.json", "model.onnx", "voc.json"))
        load = f"findling.load({str(model)!r})"
        converting = run(sys.executable, HERE / "end_to_end_peers.py", "convert", voc, coco).seconds
        commands = {
            "--help": [],
            "check": [voc],
            "convert": [voc, coco, "--overwrite"],
            "evaluate": [model, voc],
            "show": [model, "-o", at("model.png")],
            "export": [model, "-o", onnx],
            "compare": [people, "--method", "dpm", "--method", "ssd", "--budget", BUDGET],
            "demo": ["-o", at("demo")],
        }
        calls = {
            "read_dataset": f"findling.read_dataset({str(voc)!r})",
            "evaluate": f"findling.evaluate({load}, {str(voc)!r})",
        }
        shell = [
            [f"`{name}`", figure(command(name, *words), converting if name == "convert" else None)]
            for name, words in commands.items()
        ]
        python = [
            [f"`{name}`", *map(figure, library("twice", call))] for name, call in calls.items()
        ]
        return {
            "others": (["command", "seconds"], shell),
            "calls": (["function", "first call", "second call"], python),
        }


def publish(name: str, table: str) -> None:
    """Replace the table that follows the comment `<!-- name -->`."""
    place = re.compile(rf"(<!-- {name} -->\n)(\|.*\n)*")
    PAGE.write_text(place.sub(lambda found: f"{found[1]}{table}\n", PAGE.read_text()))


def main() -> None:
    steps = ["train", "detect", "track", "others"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path, help="the folder that holds JPEGImages and Annotations")
    parser.add_argument("--opencv", metavar="PYTHON", required=True, help="one that has OpenCV 4")
    parser.add_argument("--work", type=Path, required=True, help="a folder for inputs and models")
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps)
    parser.add_argument("--only", nargs="+", default=(), help="print these models' rows alone")
    options = parser.parse_args()
    inputs = Inputs(options.work.resolve())
    if not inputs["cv_dpm"].exists():
        inputs.make(options.voc)
        build_cv_dpm(inputs.work)
    compileall.compile_dir(HERE.parent / "src", quiet=1)  # As pip does on installing.
    benchmark = Benchmark(inputs, options.opencv, tuple(options.only))
    for step in options.steps:
        for name, (header, rows) in getattr(benchmark, step)().items():
            table = print_table(header, rows)
            if not options.only:
                publish(name, table)


if __name__ == "__main__":
    main()
