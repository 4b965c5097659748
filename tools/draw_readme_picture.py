"""Draw docs/coins.webp: the boxes that `findling demo` is given, beside those that it finds."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw

from findling.core.detections import Detections
from findling.data.reading.api import read_dataset
from findling.drawing.canvas import Canvas, font
from findling.drawing.overlay import draw_objects
from findling.workflow.demo import run_demo

PICTURE = Path(__file__).parents[1] / "docs/coins.webp"
_ZOOM, _MARGIN, _TITLE_HEIGHT = 2, 16, 76
_GROUND, _INK = (24, 24, 24), (255, 255, 255)


def main() -> None:
    with TemporaryDirectory() as folder:
        found = run_demo(Path(folder))
        [given] = read_dataset(Path(folder, "labels.json"))
        halves = [Image.open(Path(folder, name)).copy() for name in ("seen.png", "unseen.png")]
    width, height = (_ZOOM * side for side in halves[0].size)
    sheet = Image.new("RGB", (2 * width + 3 * _MARGIN, _TITLE_HEIGHT + height + _MARGIN), _GROUND)
    corners = [(_MARGIN, _TITLE_HEIGHT), (2 * _MARGIN + width, _TITLE_HEIGHT)]
    titles = [
        f"Trained on these {len(given.boxes)} boxes,",
        "it finds these in the other half of the photo.",
    ]
    for half, corner, title in zip(halves, corners, titles, strict=True):
        sheet.paste(half.resize((width, height), Image.Resampling.LANCZOS), corner)
        ImageDraw.Draw(sheet).text((corner[0], _MARGIN), title, _INK, font(30))

    canvas = Canvas(np.array(sheet))
    for box in _ZOOM * given.boxes + np.tile(corners[0], 2):
        canvas.box(box, _INK)
    placed = Detections(_ZOOM * found.boxes + np.tile(corners[1], 2), found.scores, found.labels)
    drawn = draw_objects(np.array(canvas.image), placed, ["coin"], "captions")
    drawn.save(PICTURE, quality=80, method=6)


if __name__ == "__main__":
    main()
