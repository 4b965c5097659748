"""From PyAV's frames to upright pixels: what files and cameras share."""

import logging
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from findling.core.arrays import Pixels
from findling.core.errors import FindlingError
from findling.media.frames import DEFAULT_FPS

log = logging.getLogger(__name__)


def video_stream(container: InputContainer, name: str) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise FindlingError(f"{name} holds no video that can be decoded. Name a video.")
    return stream


def frame_rate(stream: av.VideoStream) -> float:
    # A stream without timestamps gets a made-up average; its own header knows better.
    timed = av.format.Flags.no_timestamps not in av.format.Flags(stream.container.format.flags)
    return float((timed and stream.average_rate) or stream.guessed_rate or DEFAULT_FPS)


def with_times(
    frames: Iterator[tuple[int, float | None, av.VideoFrame]], interval: float, origin: float | None
) -> Iterator[tuple[int, float, av.VideoFrame]]:
    """Turn timestamps into rising seconds since `origin`, or else since the first frame.

    Where a stamp is missing or jumps back, as in joined recordings, one `interval` passes.
    """
    latest = None
    for index, stamp, frame in frames:
        time = index * interval if latest is None else latest + interval
        if stamp is not None:
            if origin is None or (latest is not None and stamp - origin <= latest):
                origin = stamp - time
            else:
                time = stamp - origin
        latest = time
        yield index, time, frame


class Display:
    """Shows frames as a player would: with square pixels, upright, at the size of the first."""

    def __init__(
        self,
        first: av.VideoFrame,
        pixel_shape: Fraction | None,
        name: str,
        warn: Callable[..., None] = log.warning,
    ) -> None:
        self._name, self._warn = name, warn
        self._stored_size = first.width, first.height
        self._size = round(first.width * (pixel_shape or 1)), first.height
        self._turns = _turns(first)
        self._reformatter = VideoReformatter()
        self._turner: Graph | None = None

    def pixels(self, frame: av.VideoFrame) -> Pixels:
        if (frame.width, frame.height) != self._stored_size:
            self._stored_size = frame.width, frame.height
            self._warn(
                "%s changes size to %d x %d. Boxes stay in the pixels of its first frame.",
                self._name,
                *self._stored_size,
            )
        frame = self._reformatter.reformat(frame, *self._size, "rgb24", threads=1)
        if self._turns:
            frame = self._turn(frame)
        return np.ascontiguousarray(frame.to_ndarray(), np.uint8)

    def _turn(self, frame: av.VideoFrame) -> av.VideoFrame:
        if self._turner is None:
            graph = self._turner = Graph()
            graph.threads = 1
            width, height = self._size
            inlet = graph.add("buffer", f"video_size={width}x{height}:pix_fmt=rgb24:time_base=1")
            filters = [graph.add(name) for name in (*self._turns, "buffersink")]
            graph.link_nodes(inlet, *filters).configure()
        self._turner.push(frame)
        return cast(av.VideoFrame, self._turner.pull())


def _turns(frame: av.VideoFrame) -> list[str]:
    """The filters that apply a frame's display matrix, which may mirror as well as rotate."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    (xx, xy, _), (yx, yy, _), _ = np.frombuffer(matrix, np.int32).reshape(3, 3).tolist()
    sideways = abs(xy) > abs(xx)
    across, down = (yx, xy) if sideways else (xx, yy)
    needed = {"transpose": sideways, "hflip": across < 0, "vflip": down < 0}
    return [name for name in needed if needed[name]]
