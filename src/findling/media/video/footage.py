"""Footage of any kind, as one stream of frames: a video, a folder, a TIFF stack or a camera."""

import math
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from findling.errors import FindlingError
from findling.media.addresses import as_source, is_camera
from findling.media.pictures.loading import is_stack
from findling.media.sources import VIDEO_SUFFIXES, is_companion, is_picture, walk
from findling.media.video.frame_folder import FrameFolder
from findling.media.video.frames import (
    DamagedFootageError,
    Frames,
    FrameSource,
    check_frame_rate,
    just_before,
)
from findling.runtime.parallel.threads import thread_count

_FRAMES_AHEAD = 4


def is_video(source: str | Path) -> bool:
    """Whether this names a video file or a camera."""
    path = Path(source)
    return is_camera(source) or (path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir())


def is_footage(source: str | Path) -> bool:
    """Whether this names a video file, a camera, a TIFF stack, or a folder that may hold frames."""
    path = Path(source)
    if is_video(source) or path.is_dir() or is_stack(path):
        return True
    if is_picture(path) or is_companion(path) or not path.is_file():
        return False
    from findling.media.video.video_file import holds_video

    return holds_video(path)


def holds_frames(folder: Path) -> bool:
    """Whether a folder is one video's frames, and not several videos with their thumbnails."""
    return sum(is_picture(file) - is_video(file) for file in walk(folder)) > 0


class Footage:
    """A video file, a folder of numbered frames, a TIFF stack, `camera:N`, or a camera's address.

    Attributes:
        fps: frames a second. If given, it times a folder or a stack, or replaces a video's times.
        duration: in seconds, roughly, where that is known.
        files: a folder's frames, in order.
        stretch: the factors along x and y from a video's stored pixels to its frames' square ones.
    """

    def __init__(self, source: str | os.PathLike[str], fps: float | None = None) -> None:
        # Imported here, so that work on pictures alone does not wait for PyAV.
        from findling.media.video.camera import Camera
        from findling.media.video.video_file import VideoFile

        if fps is not None:
            check_frame_rate(fps)
        path = as_source(source)
        self.is_live = is_camera(path)
        self._source: FrameSource
        if self.is_live:
            if fps is not None:
                raise FindlingError("A camera times its own frames. Leave out the frame rate.")
            self._source = Camera(path)
        elif path.is_dir():
            self._source = FrameFolder(path, fps)
        elif is_stack(path):
            from findling.media.video.stack import Stack

            self._source = Stack(path, fps)
        elif path.is_file():
            self._source = VideoFile(path, fps)
        else:
            raise FindlingError(
                f"There is no video at {source}. Name a file, a folder of frames, or camera:0."
            )
        self.name, self.fps = self._source.name, self._source.fps
        self.duration = self._source.duration
        self.files = self._source.files if isinstance(self._source, FrameFolder) else []
        self.stretch = self._source.stretch if isinstance(self._source, VideoFile) else (1.0, 1.0)

    def frames(self, start: float = 0.0, end: float | None = None) -> Frames:
        """The frames from `start` up to but not including `end`, in seconds. Never empty.

        Raises `BrokenFootageError`, after the last frame, if the footage is cut short or damaged.
        """
        end = math.inf if end is None else end
        if not 0 <= start < end:
            raise FindlingError(
                f"The span runs from {start:g} s to {end:g} s. Start at 0 or later, before the end."
            )
        frames = self._source.frames(just_before(start, self.fps))
        if not self.is_live and thread_count() > 1:
            frames = _read_ahead(frames)
        with closing(frames):
            previous, damage, lost = None, None, 0
            for frame in frames:
                if frame.time >= just_before(end, self.fps):
                    break
                if frame.damaged:
                    missing = 0 if previous is None else frame.index - previous - 1
                    damage = damage or (frame.index - missing, frame.time - missing / self.fps)
                    lost += missing
                previous = frame.index
                yield frame
        if damage:
            raise DamagedFootageError(self.name, *damage, lost)
        if previous is None:
            span = f"from {start:g} s " + ("on" if end == math.inf else f"to {end:g} s")
            length = f" It lasts {self.duration:.2f} s." if self.duration else ""
            raise FindlingError(f"{self.name} has no frame {span}.{length} Choose another time.")


def _read_ahead(frames: Frames) -> Frames:
    """Decodes the next few frames on another thread while the caller works."""
    with closing(frames), ThreadPoolExecutor(1, "findling-decoder") as decoder:
        pending = deque(decoder.submit(next, frames, None) for _ in range(_FRAMES_AHEAD))
        while frame := pending.popleft().result():
            pending.append(decoder.submit(next, frames, None))
            yield frame
