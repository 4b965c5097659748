"""`Footage`: a video, a folder of pictures, a TIFF stack or a camera, as a stream of frames."""

import math
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from numbers import Real
from pathlib import Path

from findling.errors import FindlingError
from findling.media.addresses import as_source, is_camera
from findling.media.pictures.loading import is_stack
from findling.media.sources import VIDEO_SUFFIXES, is_picture, is_sidecar, walk
from findling.media.video.frames import (
    DamagedFootageError,
    Frames,
    FrameSource,
    check_frame_rate,
    check_span,
    just_before,
)
from findling.media.video.sequences import FrameFolder, TiffStack
from findling.runtime.parallel.threads import thread_count

_FRAMES_AHEAD = 4
_SOURCES = "Name a file, a folder of frames, or camera:0."


def is_video(source: str | Path) -> bool:
    """Whether this names a video file or a camera."""
    path = Path(source)
    return is_camera(source) or (path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir())


def is_footage(source: str | Path) -> bool:
    """Whether this names a video file, a camera, a TIFF stack, or a folder that may hold frames."""
    path = Path(source)
    if is_video(source) or path.is_dir() or is_stack(path):
        return True
    if is_picture(path) or is_sidecar(path) or not path.is_file():
        return False
    from findling.media.video.video_file import holds_video

    return holds_video(path)


def holds_frames(folder: Path) -> bool:
    """Whether a folder is one video's frames, and not several videos with their thumbnails."""
    return sum(is_picture(file) - is_video(file) for file in walk(folder)) > 0


class Footage:
    """A video, a folder of frames, a TIFF stack or a camera, to be read frame by frame.

    Args:
        source: a path, `camera:N`, or a network camera's address, such as `rtsp://...`.
        fps: frames a second. It times a folder or a stack (30 by default), or replaces a video's
            own timestamps. A camera takes none.

    Attributes:
        name: what messages call it. An address is shown without its password.
        fps: the mean frame rate.
        duration: about how many seconds it lasts, or None if that is not known.
        is_live: whether it is a camera, which can be read only once.
        files: a folder's frames, in order.
        stretch: the factors along x and y from a video's stored pixels to its frames' square ones.

    Examples:
        >>> footage = findling.Footage("clip.mp4", fps=10)
        >>> [frame.index for frame in footage.frames(0.2, 0.5)]
        [2, 3, 4]
    """

    def __init__(self, source: str | os.PathLike[str], fps: float | None = None) -> None:
        # Imported here, so that work on pictures alone does not wait for PyAV.
        from findling.media.video.camera import Camera
        from findling.media.video.video_file import VideoFile

        if not isinstance(source, str | os.PathLike):
            raise FindlingError(f"{source!r:.40} is not a path. {_SOURCES}")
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
            self._source = TiffStack(path, fps)
        elif path.is_file():
            self._source = VideoFile(path, fps)
        else:
            raise FindlingError(f"There is no video at {source}. {_SOURCES}")
        self.name, self.fps = self._source.name, self._source.fps
        self.duration = self._source.duration
        self.files = self._source.files if isinstance(self._source, FrameFolder) else []
        self.stretch = self._source.stretch if isinstance(self._source, VideoFile) else (1.0, 1.0)

    def frames(self, start: float = 0.0, end: float | None = None) -> Frames:
        """The frames of a span of time, in order.

        Args:
            start: the first time to include, in seconds.
            end: the first time to leave out, in seconds. By default there is none.

        Returns:
            An iterator of `Frame`. It raises `FindlingError` if the span has no frame and, after
            the last frame that can be read, if the footage is cut short or damaged.
        """
        end = math.inf if end is None else end
        if not all(isinstance(time, Real) for time in (start, end)):
            raise FindlingError(f"The span is {start!r} to {end!r}. Give numbers of seconds.")
        check_span(start, end)
        return self._frames(start, end)

    def _frames(self, start: float, end: float) -> Frames:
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
