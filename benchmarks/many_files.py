"""Peak memory of `detect` over few and many pictures, in each format, with a trivial detector.

Usage: python benchmarks/many_files.py [FEW MANY [FORMAT...]]
"""

import io
import sys
import tempfile
from pathlib import Path

from measuring import print_table, run
from PIL import Image

from findling.core.detections import Detections
from findling.core.modelfile import StateDict
from findling.data.writing.api import FORMATS


class Trivial:
    """It finds the same five objects everywhere."""

    classes, threshold, tile, rescales = ("dot",), 0.5, 100, False

    def detect(self, picture, threshold):
        return Detections([[n, n, n + 4, n + 4] for n in range(5)], [0.9] * 5, ["dot"] * 5)

    def to_state_dict(self):
        return StateDict({}, {})


def detect_trivially() -> None:
    from findling.cli.main import main
    from findling.workflow.model import loading, model

    loading.load = lambda path: model.Model("trivial", Trivial())
    main()


def measure(few: int, many: int, formats: list[str]) -> None:
    Image.new("RGB", (16, 16)).save(picture := io.BytesIO(), "PNG")
    with tempfile.TemporaryDirectory() as scratch:
        for count in (few, many):
            (folder := Path(scratch, str(count))).mkdir()
            for number in range(count):
                (folder / f"picture-{number}.png").write_bytes(picture.getvalue())

        def row(name: str) -> list[str]:
            peaks = []
            for count in (few, many):
                with tempfile.TemporaryDirectory() as out:
                    options = "-o", f"{out}/labels", "--to", name, "--counts", f"{out}/counts.csv"
                    command = "detect", "trivial", Path(scratch, str(count)), *options
                    peaks.append(run(sys.executable, __file__, *command).megabytes)
            growth = 1e6 * (peaks[1] - peaks[0]) / (many - few)
            return [name, *(f"{figure:.0f}" for figure in (*peaks, growth))]

        header = "format, with counts", f"{few:,}, MB", f"{many:,}, MB", "bytes a picture"
        print_table(header, map(row, formats))


if __name__ == "__main__":
    if sys.argv[1:2] == ["detect"]:
        detect_trivially()
    else:
        measure(*map(int, sys.argv[1:3] or (10_000, 100_000)), sys.argv[3:] or list(FORMATS))
