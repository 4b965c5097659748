"""What the numbers of YOLO rows mean, where their count alone does not tell.

Each function takes the rows of many files, without their classes, as an (N, values) array.
"""

from typing import Literal

import numpy as np

from findling.arrays import Doubles, Flags

_SLACK = 0.02
"""The fraction of a picture by which a box or a keypoint may be off."""


def long_row_meaning(rows: Doubles) -> Literal["polygon", "keypoints", "tracks", "doubtful"]:
    """Whether rows of one length are polygons, boxes with keypoints, or a tracker's boxes.

    A doubtful row makes sense either way, and nothing in it speaks for keypoints.
    """
    boxes, rest = rows[:, :4], rows[:, 4:]
    if rest.shape[1] == 2 and _are_tracked(boxes, *rest.T):
        return "tracks"
    if _is_parallelogram(rows).all() or not _mostly(_is_in_picture(boxes)):
        return "polygon"
    doubtful = False
    # A pose model's predictions end in a score.
    for stride, values in ((3, rest), (2, rest), (3, rest[:, :-1] if rest.shape[1] > 4 else rest)):
        if values.shape[1] % stride:
            continue
        keypoints = values.reshape(len(rows), -1, stride)
        if stride == 3 and np.isin(keypoints[..., 2], (0, 1, 2)).all():  # Visibility flags.
            return "keypoints"
        points = keypoints[..., :2]
        unlabelled = points.max(axis=2) <= 0
        if not _mostly((_holds(boxes, points) | unlabelled).mean(axis=1) > 0.75):
            continue
        # A polygon's first two corners would lie on its outline, close to all the others.
        size_is_no_corner = ~_holds(boxes, boxes[:, None, 2:])[:, 0]
        points = np.where(unlabelled[..., None], boxes[:, None, :2], points)
        telling = size_is_no_corner | _surround(points, boxes[:, :2]) | unlabelled.any(axis=1)
        if rows.shape[1] % 2 or telling.mean() >= 0.5:
            return "keypoints"
        doubtful = True
    return "doubtful" if doubtful else "polygon"


def other_box_layout(rows: Doubles) -> str | None:
    """The layout that the rows fit, if as centre and size many overshoot their pictures."""
    boxes = rows[:, :4]
    overshooting = _overshoots(boxes).sum()
    if overshooting < 2 or overshooting <= len(boxes) / 5 or boxes.min() < 0:
        return None
    if rows.shape[1] == 5 and _overshoots(rows[:, 1:]).sum() < overshooting / 2:
        return "a score before the box"
    first, second = boxes[:, :2], boxes[:, 2:]
    if (second > first).all() and second.max() <= 1:
        return "two corners"
    return "the top left corner and the size" if (first + second).max() <= 1 + _SLACK else None


def _are_tracked(boxes: Doubles, scores: Doubles, ids: Doubles) -> bool:
    """Where every id is 1, the rows would also pass for triangles."""
    is_scored_id = (scores >= 0) & (scores <= 1) & (ids >= 1) & (ids % 1 == 0)
    return bool(is_scored_id.all()) and _mostly(_is_in_picture(boxes))


def _mostly(flags: Flags) -> bool:
    return bool(flags.mean() > 0.75)


def _overshoots(boxes: Doubles) -> Flags:
    return np.asarray((abs(boxes[:, :2] - 0.5) + boxes[:, 2:] / 2 > 0.5 + _SLACK).any(axis=1))


def _is_in_picture(boxes: Doubles) -> Flags:
    return np.asarray(~_overshoots(boxes) & (boxes[:, 2:] > 0).all(axis=1))


def _holds(boxes: Doubles, points: Doubles) -> Flags:
    """(N, points): which of each row's points are in its box."""
    reach = boxes[:, None, 2:] / 2 + _SLACK
    return np.asarray((abs(points - boxes[:, None, :2]) <= reach).all(axis=2))


def _surround(points: Doubles, centres: Doubles) -> Flags:
    """Whether each centre is in the middle half of its points' extent."""
    low, high = points.min(axis=1), points.max(axis=1)
    return np.asarray((abs(centres - (low + high) / 2) < (high - low) / 4).all(axis=1))


def _is_parallelogram(rows: Doubles) -> Flags:
    """As a rotated rectangle is, once its corners are fractions. Its diagonals share a middle."""
    if rows.shape[1] != 8:
        return np.zeros(len(rows), np.bool_)
    gaps = rows[:, 0:2] + rows[:, 4:6] - rows[:, 2:4] - rows[:, 6:8]
    return np.asarray((abs(gaps) < _SLACK).all(axis=1))
