"""Fitting a file of detections or of true tracks to some footage, or refusing it."""

import logging
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from findling.arrays import Doubles
from findling.core.boxes import areas, clip, sizes
from findling.data.tracks.record import Tracks
from findling.errors import FindlingError
from findling.media.video.footage import Footage
from findling.media.video.frames import BrokenFootageError
from findling.tracking.coordinates import are_fractions
from findling.workflow.tracking.frame_stream import FrameStream

log = logging.getLogger(__name__)

_MAX_OUTSIDE = 0.1
"""The fraction of boxes that may miss the frame: tracks may follow objects out of it."""


def fit_to_footage(
    path: Path, tracks: Tracks, has_corners: bool, footage: Footage, width: int, height: int
) -> Doubles:
    """The four factors that take a file's boxes to the pixels of the frames.

    Rows in other units, or of a larger or a longer video, are refused.

    Args:
        has_corners: whether it is Findling's CSV. Other formats are in a video's stored pixels,
            which need not be square.
    """
    boxes, factors = tracks.boxes[~tracks.lost], np.ones(4)
    if not len(boxes):
        return factors
    if are_fractions(boxes):
        raise FindlingError(f"The boxes in {path} are fractions. Give them in pixels.")
    fits_stored = (boxes[:, :2] * footage.stretch < (width, height)).all()
    if footage.stretch != (1, 1) and fits_stored and not has_corners:
        factors = np.tile(footage.stretch, 2)
        log.info(
            "%s is stretched to square pixels, and so are the boxes in %s.", footage.name, path
        )
    _check_places(path, boxes * factors, footage, width, height)
    _check_length(path, int(tracks.frames.max()) + 1, footage)
    return factors


def _check_places(path: Path, boxes: Doubles, footage: Footage, width: int, height: int) -> None:
    outside = (areas(clip(boxes, width, height)) == 0).mean()
    if outside > _MAX_OUTSIDE:
        raise FindlingError(
            f"{outside:.0%} of the boxes in {path} lie outside the {width} x {height} frames of "
            f"{footage.name}. Give the video that they were made from, at the same size."
        )
    if _sizes_are_corners(boxes, width, height):
        raise FindlingError(
            f"The boxes in {path} run past the {width} x {height} frames of {footage.name}, and "
            "seem to be x1,y1,x2,y2. Give x,y,w,h: the top left corner, the width and the height."
        )


def _sizes_are_corners(boxes: Doubles, width: int, height: int) -> bool:
    """Whether the sizes, read as far corners, give boxes that fit better and vary less."""
    stated = sizes(boxes)
    implied = stated - boxes[:, :2]
    overshoots = (boxes[:, 2:] > (width + 1, height + 1)).any(axis=1).mean() > _MAX_OUTSIDE
    is_steadier = np.var(implied, axis=0).sum() < np.var(stated, axis=0).sum()
    return bool(overshoots and is_steadier and (implied > 0).all())


def _check_length(path: Path, needed: int, footage: Footage) -> None:
    if footage.is_live or isinstance(footage, FrameStream):
        return
    if footage.duration and needed <= round(footage.duration * footage.fps):
        return
    # A stated duration is only an estimate, so the frames are counted before a file is refused.
    # Footage that breaks is reported when tracking gets there.
    with suppress(BrokenFootageError), closing(footage.frames()) as frames:
        for frame in frames:
            if (count := frame.index + 1) >= needed:
                return
        raise FindlingError(
            f"{path} has rows for {needed:,} frames, but {footage.name} has {count:,}. Give the "
            "video that they were made from, with the same frames. In a CSV of x1,y1,x2,y2, "
            "frames count from 0."
        )
