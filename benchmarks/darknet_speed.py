"""Darknet's networks at full size on one thread, beside Debian's darknet and OpenCV 4.

    apt install darknet
    python -m venv cv4 && cv4/bin/pip install opencv-python-headless==4.14.0.94
    FINDLING_DATA=... python benchmarks/darknet_speed.py --opencv cv4/bin/python [NETWORK...]

Times run from decoded pixels to final boxes. Darknet runs once, and the others' best run counts.
Yolo-Fastest has its trained weights, and the rest have random ones. For those, the last column is
the largest difference from darknet in any score or, as a share of the input, in any box.
"""

import argparse
import os
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from measuring import FINDLING, data_folder, print_table, run

import findling

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from darknet_files import ask_darknet, differences, write_network
from darknet_oracle import darknet_process

TRAINED = "yolo-fastest-1.1"
V2 = ["yolov2-tiny", "yolov2-tiny-voc", "yolov2-voc", "yolov2"]
V1 = ["yolov1-tiny", "yolov1-small", "yolov1"]  # OpenCV runs none of them.


def measure(name: str, folder: Path, opencv: str | None, repeats: int) -> list[str]:
    data = data_folder() / "darknet"
    photo, cfg = data / "images/dog.jpg", data / f"trained/{name}/{name}.cfg"
    if name != TRAINED:
        cfg = write_network(folder, (data / f"cfg/{name}.cfg").read_text())
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # Children inherit peak memory.
        command = fresh.submit(run, FINDLING, "detect", cfg, photo).result()
    model = findling.load(cfg)
    detector, picture = model.detector, model.read(photo)
    ours = min(timeit.repeat(lambda: model.detect(picture), number=1, repeat=repeats + 1)) * 1000

    def beside_ours(milliseconds: float) -> str:
        return f"{milliseconds:.0f} ({milliseconds / ours:.1f}x)"

    peer = gap = "-"
    if opencv and name not in V1:
        script = Path(__file__).with_name("opencv_darknet.py")
        done = run(opencv, script, cfg, photo, *detector.transform.size, model.threshold, repeats)
        peer = beside_ours(float(done.output))
    with darknet_process() as process:
        answer = ask_darknet(process, cfg, detector, picture)
    if name != TRAINED:
        gap = f"{np.max(differences(detector, picture, answer)):.0e}"
    whole = f"{command.seconds:.1f} s, {command.megabytes:.0f} MB"
    return [name, f"{ours:.1f}", beside_ours(answer.seconds * 1000), peer, whole, gap]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=[TRAINED, *V2, *V1])
    parser.add_argument("--opencv", metavar="PYTHON", help="an interpreter that has OpenCV 4")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    os.environ |= {"FINDLING_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    header = ["network", "Findling, ms", "darknet", "OpenCV", "`findling detect`", "difference"]
    with tempfile.TemporaryDirectory() as folder:
        rows = (measure(n, Path(folder), options.opencv, options.repeats) for n in options.networks)
        print_table(header, rows)


if __name__ == "__main__":
    main()
