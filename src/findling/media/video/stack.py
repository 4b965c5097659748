"""A TIFF stack, read as a video."""

import logging
import math
from pathlib import Path

from findling.errors import FindlingError
from findling.media.pictures import tiff
from findling.media.pictures.raster import reporting_read_errors
from findling.media.video.frames import DEFAULT_FPS, BrokenFootageError, Frame, Frames

log = logging.getLogger(__name__)


class Stack:
    def __init__(self, path: Path, fps: float | None) -> None:
        self.name, self._path = str(path), path
        with reporting_read_errors(path), tiff.opened(path) as file:
            self._count, sizes = file.frames, {header[:2] for header in file.headers()}
        if len(sizes) > 1:
            raise FindlingError(
                f"{path} holds pictures of {len(sizes)} different sizes, so it is no stack. "
                "Save those that you want as separate files."
            )
        if fps is None:
            log.info("Taking %s to run at %g frames a second. Set --fps.", path, DEFAULT_FPS)
        self.fps = fps or DEFAULT_FPS
        self.duration: float | None = self._count / self.fps

    def frames(self, start: float) -> Frames:
        index = max(math.ceil(start * self.fps), 0)
        try:
            with reporting_read_errors(self._path), tiff.opened(self._path) as file:
                while index < self._count:
                    yield Frame.of(index, index / self.fps, file.raster(index))
                    index += 1
                file.check_whole()
        except FindlingError as error:
            cause = str(error).removesuffix(".")
            raise BrokenFootageError(self.name, index, index / self.fps, cause) from error
