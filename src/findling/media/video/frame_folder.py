"""A folder of numbered pictures, read as a video."""

import logging
import math
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from findling.errors import FindlingError
from findling.media.pictures.loading import as_raster, picture_size
from findling.media.pictures.raster import Raster
from findling.media.sources import expand_sources
from findling.media.video.frame_order import in_frame_order
from findling.media.video.frames import DEFAULT_FPS, BrokenFootageError, Frame, Frames

log = logging.getLogger(__name__)


class FrameFolder:
    def __init__(self, folder: Path, fps: float | None) -> None:
        self.name = str(folder)
        files = [source.path for source in expand_sources([folder])]
        _check_one_series(folder, files)
        self.files = in_frame_order(files)
        self._warn = cache(log.warning)
        if fps is None:
            log.info("Taking %s to run at %g frames a second. Set --fps.", folder, DEFAULT_FPS)
        self.fps = fps or DEFAULT_FPS
        self.duration: float | None = len(self.files) / self.fps
        self._size = picture_size(self.files[0])

    def frames(self, start: float) -> Frames:
        for index in range(max(math.ceil(start * self.fps), 0), len(self.files)):
            try:
                raster = as_raster(self.files[index])
            except FindlingError as error:
                cause = str(error).removesuffix(".")
                raise BrokenFootageError(self.name, index, index / self.fps, cause) from error
            if raster.values.shape[1::-1] != self._size:
                self._warn("%s has frames of several sizes. All take the first's.", self.name)
                raster = _resized(raster, self._size)
            yield Frame.of(index, index / self.fps, raster)


def _resized(raster: Raster, size: tuple[int, int]) -> Raster:
    values = raster.values
    planes = np.moveaxis(values, 2, 0).astype(np.float32)
    resized = [Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in planes]
    return replace(raster, values=np.dstack(list(map(np.array, resized))).astype(values.dtype))


def _check_one_series(folder: Path, files: list[Path]) -> None:
    """Masks or previews among the frames would otherwise be played as part of the video."""
    prefixes: dict[tuple[Path, str], Path] = {}
    numbers: dict[tuple[str, ...], Path] = {}
    for file in files:
        stem = file.stem.casefold()
        prefixes.setdefault((file.parent, re.split(r"\d", stem)[0]), file)
        twin = numbers.setdefault(tuple(re.findall(r"\d+|[ap]m\b", stem)), file)
        if len(prefixes) > 1 or twin != file:
            other = files[0] if len(prefixes) > 1 else twin
            raise FindlingError(
                f"{folder} holds more than one series of pictures, such as "
                f"{other.relative_to(folder)} and {file.relative_to(folder)}. "
                "Name a folder that holds only the numbered frames of one video."
            )
