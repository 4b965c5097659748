"""Cameras, which drop the frames that the reader is too slow for, and so never lag."""

import sys
import threading
from collections.abc import Iterator
from time import sleep

import av
from av.container import InputContainer

from findling.core.errors import FindlingError
from findling.media.decoding import Display, frame_rate, video_stream, with_times
from findling.media.frames import BrokenFootageError, Frame, Frames
from findling.media.sources import CAMERA_ADDRESS, public_name

_PATIENCE_SECONDS = 10


class Camera:
    """`camera:N`, a Video4Linux device, or an RTSP address. It can be read once."""

    duration: float | None = None

    def __init__(self, source: str) -> None:
        self.name = public_name(source)
        try:
            self._container = _connect(source)
        except (av.FFmpegError, IndexError) as error:
            raise FindlingError(
                f"Cannot open {self.name}: {getattr(error, 'strerror', 'No such camera')}. "
                "Check that it is connected, and that no other program is using it."
            ) from None
        self._stream = video_stream(self._container, self.name)
        self.fps = frame_rate(self._stream)
        self._pixel_shape = self._stream.sample_aspect_ratio
        self._arrival = threading.Condition()
        self._newest: tuple[int, float, av.VideoFrame] | None = None
        self._ended = False
        self._failure: str | None = None

    def frames(self, start: float) -> Frames:
        """Indices count every frame that was captured, so they skip where some were dropped."""
        capturing = threading.Thread(target=self._capture, daemon=True)
        capturing.start()
        display, index, time = None, -1, 0.0
        try:
            while newest := self._take():
                index, time, frame = newest
                display = display or Display(frame, self._pixel_shape, self.name)
                if time >= start:
                    yield Frame(index, time, display.pixels(frame))
        finally:
            self._ended = True
            capturing.join(timeout=1)
        if self._failure:
            raise BrokenFootageError(self.name, index + 1, time, self._failure)

    def _take(self) -> tuple[int, float, av.VideoFrame] | None:
        with self._arrival:
            if not self._arrival.wait_for(lambda: self._newest or self._ended, _PATIENCE_SECONDS):
                self._failure = "the camera stopped sending"
            newest, self._newest = self._newest, None
        return newest

    def _capture(self) -> None:
        try:
            stamped = ((n, frame.time, frame) for n, frame in enumerate(self._decode()))
            for newest in with_times(stamped, 1 / self.fps, origin=None):
                with self._arrival:
                    self._newest = newest
                    self._arrival.notify()
        except av.FFmpegError as error:
            self._failure = f"the camera failed ({error.strerror})"
        finally:
            self._container.close()
            with self._arrival:
                self._ended = True
                self._arrival.notify()

    def _decode(self) -> Iterator[av.VideoFrame]:
        self._stream.thread_count = 1  # Each further thread would hold back a frame.
        while not self._ended:
            try:
                for frame in self._container.decode(self._stream):
                    if self._ended:
                        break
                    yield frame
                return
            except (av.BlockingIOError, av.InvalidDataError):
                sleep(0.002)  # No frame is ready yet, or one was garbled on its way.


def _connect(source: str) -> InputContainer:
    if address := CAMERA_ADDRESS.fullmatch(source):
        # Rebuilt, because a Path folds the two slashes into one.
        url = f"{address['scheme']}://{address['login'] or ''}{address['place']}"
        return av.open(url, options={"rtsp_flags": "prefer_tcp"}, timeout=_PATIENCE_SECONDS)
    if not source.startswith("camera:"):
        return av.open(source, format="v4l2")
    number = int(source.removeprefix("camera:"))
    if sys.platform == "darwin":
        return av.open(str(number), format="avfoundation", options={"framerate": "30"})
    if sys.platform == "win32":
        found = [one for one in av.enumerate_input_devices("dshow") if "video" in one.media_types]
        return av.open(f"video={found[number].name}", format="dshow")
    return av.open(f"/dev/video{number}", format="v4l2")
