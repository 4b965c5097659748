"""One frame of some footage, for reading a box or a line from."""

import logging
from contextlib import closing
from pathlib import Path

from PIL import Image

from findling.drawing.grid import draw_grid
from findling.media.video.footage import Footage
from findling.workflow.video.span import Span

log = logging.getLogger(__name__)


def gridded_frame(source: Path, at: str | None, fps: float | None) -> Image.Image:
    """The frame that tracking would start on at this time, under a labelled grid of pixels."""
    span = Span.of(at, None, fps)
    with closing(Footage(source, fps).frames(span.start)) as frames:
        frame = next(frames)
    height, width, _ = frame.pixels.shape
    log.info("Frame %d, at %.3f s, is %d x %d pixels.", frame.index, frame.time, width, height)
    return draw_grid(frame.pixels)
