"""Sequences of still pictures that are read as video: a folder of frames, or a TIFF stack."""

import logging
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from findling.errors import FindlingError
from findling.media.pictures.loading import as_raster, picture_size
from findling.media.pictures.raster import Raster, reporting_read_errors
from findling.media.sources import expand_sources
from findling.media.video.frame_order import in_frame_order
from findling.media.video.frames import DEFAULT_FPS, BrokenFootageError, Frame, Frames

log = logging.getLogger(__name__)


class _PictureSequence(ABC):
    def __init__(self, path: Path, count: int, fps: float | None) -> None:
        if fps is None:
            log.info("Assuming %g frames a second for %s. Set --fps.", DEFAULT_FPS, path)
        self.name, self.fps = str(path), fps or DEFAULT_FPS
        self.duration: float | None = count / self.fps

    def frames(self, start: float) -> Frames:
        index = max(math.ceil(start * self.fps), 0)
        try:
            with reporting_read_errors(self.name), closing(self._rasters(index)) as rasters:
                for raster in rasters:
                    yield Frame.of(index, index / self.fps, raster)
                    index += 1
        except FindlingError as error:
            cause = str(error).removesuffix(".")
            raise BrokenFootageError(self.name, index, index / self.fps, cause) from error

    @abstractmethod
    def _rasters(self, first: int) -> Generator[Raster, None, None]: ...


class TiffStack(_PictureSequence):
    """The frames of one TIFF file."""

    def __init__(self, path: Path, fps: float | None) -> None:
        from findling.media.pictures import tiff  # Late, since tifffile is slow to import.

        self._open = partial(tiff.opened, path)
        with reporting_read_errors(path), self._open() as file:
            count, sizes = file.frames, {header[:2] for header in file.headers()}
        if len(sizes) > 1:
            raise FindlingError(
                f"{path} holds pictures of {len(sizes)} different sizes, so it is not a stack. "
                "Save those that you want as separate files."
            )
        super().__init__(path, count, fps)

    def _rasters(self, first: int) -> Generator[Raster, None, None]:
        with self._open() as file:
            yield from map(file.raster, range(first, file.frames))
            file.check_whole()


class FrameFolder(_PictureSequence):
    """The numbered pictures in a folder."""

    def __init__(self, folder: Path, fps: float | None) -> None:
        files = [source.path for source in expand_sources([folder])]
        _check_one_series(folder, files)
        self.files, self._warn = in_frame_order(files), cache(log.warning)
        super().__init__(folder, len(files), fps)
        self._size = picture_size(self.files[0])

    def _rasters(self, first: int) -> Generator[Raster, None, None]:
        for raster in map(as_raster, self.files[first:]):
            if raster.values.shape[1::-1] != self._size:
                self._warn("%s has frames of several sizes. All get the first's size.", self.name)
                raster = _resized(raster, self._size)
            yield raster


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
