"""OTB ground truth: one `x,y,w,h` row a frame, with pixels counted from 1."""

import math

import numpy as np

from findling.arrays import Doubles
from findling.data.parsing.tables import Table
from findling.errors import FindlingError

BOX_COLUMNS = (
    ("x", "left", "bb_left"),
    ("y", "top", "bb_top"),
    ("w", "width", "bb_width"),
    ("h", "height", "bb_height"),
)


def otb_boxes(table: Table) -> Doubles:
    """(N, 4) boxes, one a frame. Unlabelled frames, which hold zeros or NaN, are NaN."""
    if table.width != 4 or not table.rows:
        raise FindlingError(
            f"{table.path} has {len(table.rows)} rows of {table.width} values. "
            "The ground truth for one target has a row of x,y,w,h for each frame."
        )
    columns = [table.need(names) for names in BOX_COLUMNS] if table.header else range(4)
    rectangles = np.stack([table.numbers(n, blank=math.nan) for n in columns], axis=1)
    table.refuse(
        np.asarray(np.isnan(rectangles).any(axis=1) & (rectangles > 0).any(axis=1)),
        "a number is missing. Give x,y,w,h, or 0,0,0,0 for a frame that is not labelled",
    )
    boxes = from_one_based(rectangles)
    boxes[~(boxes[:, 2:] > boxes[:, :2]).all(axis=1)] = np.nan
    return boxes


def from_one_based(rectangles: Doubles) -> Doubles:
    """(N, 4) `x, y, width, height` whose first pixel is 1, as boxes."""
    corners = rectangles[:, :2] - 1
    return np.hstack([corners, corners + rectangles[:, 2:]])
