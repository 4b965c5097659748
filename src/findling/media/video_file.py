"""Video files, decoded frame by frame."""

import itertools
import logging
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import av
from av.container import InputContainer

from findling.core.errors import FindlingError
from findling.media.decoding import Display, frame_rate, video_stream, with_times
from findling.media.frames import BrokenFootageError, Frame, Frames
from findling.runtime.threads import thread_count

log = logging.getLogger(__name__)

# These stamp every packet with its time, and state their own length.
_EXACT_CONTAINERS = ("mov,", "matroska,")
# Here a packet is one frame, so frames can be counted without being decoded.
_COUNTABLE_CODECS = {"av1", "h264", "hevc", "mjpeg", "prores", "vp9"}


class VideoFile:
    def __init__(self, path: Path, fps: float | None) -> None:
        """`fps`, if given, replaces the file's own timestamps."""
        self.name = str(path)
        self._path = path
        self._steady = fps is not None
        self._warn = cache(log.warning)  # Once, though an overlay plays the file a second time.
        try:
            with self._open() as container:
                stream = video_stream(container, self.name)
                first = _first_frame(container, stream)
                if first is None:
                    raise FindlingError(f"{path} holds no whole frame. Copy or export it again.")
                self._first, self._pixel_shape = first, stream.sample_aspect_ratio
                self._origin = _stamp(first, container)
                self._countable = (
                    container.format.name.startswith(_EXACT_CONTAINERS)
                    and stream.codec_context.codec.canonical_name in _COUNTABLE_CODECS
                    and not first.interlaced_frame
                )
                self.fps = fps or frame_rate(stream)
                slowdown = frame_rate(stream) / self.fps
                length = container.duration
                self.duration = length / av.time_base * slowdown if length else None
        except av.FFmpegError as error:
            raise FindlingError(
                f"Cannot read {path} as a video: {error.strerror}. If it is one, it is damaged or "
                "was never finished; copy or export it again."
            ) from error

    def frames(self, start: float) -> Frames:
        display = Display(self._first, self._pixel_shape, self.name, self._warn)
        index, time = -1, -1 / self.fps
        with self._open() as container:
            try:
                decoded = self._decode(container, start)
                for index, time, frame in with_times(decoded, 1 / self.fps, self._origin):
                    if time >= start:
                        yield Frame(index, time, display.pixels(frame))
            except (av.FFmpegError, EOFError) as error:
                cause = "its data is damaged" if isinstance(error, av.FFmpegError) else str(error)
                raise BrokenFootageError(self.name, index + 1, time + 1 / self.fps, cause) from None

    def _open(self) -> InputContainer:
        # The prefix keeps FFmpeg from taking a name such as "12:30.mp4" for a protocol.
        return av.open(f"file:{self._path}", metadata_errors="replace")

    def _decode(
        self, container: InputContainer, start: float
    ) -> Iterator[tuple[int, float | None, av.VideoFrame]]:
        stream = video_stream(container, self.name)
        stream.thread_type, stream.thread_count = "AUTO", min(thread_count(), 8)
        packets, index = _packets(container, stream), 0
        if start > 0 and self._countable and not self._steady and self._origin is not None:
            index, packets = _skip_to(self._origin + start, packets)
        begun = damaged = warned = False
        try:
            for packet in packets:
                damaged |= packet.is_corrupt  # Frames are missing, though the rest may be whole.
                try:
                    frames = stream.decode(packet)
                except av.InvalidDataError:
                    if begun:
                        raise
                    continue  # A recording may start between two keyframes.
                for frame in frames:
                    begun = True
                    if (frame.is_corrupt or damaged) and not warned:
                        warned = True
                        self._warn(
                            "%s is damaged or spliced near frame %d, and goes on.", self.name, index
                        )
                    yield index, None if self._steady else _stamp(frame, container), frame
                    index += 1
        finally:
            stream.codec_context.flush_buffers()  # Closing with busy decoder threads can hang.


def _first_frame(container: InputContainer, stream: av.VideoStream) -> av.VideoFrame | None:
    stream.thread_count = 1
    for packet in container.demux(stream):
        try:
            for frame in stream.decode(packet):
                return frame
        except av.InvalidDataError:
            continue
    return None


def _stamp(frame: av.VideoFrame, container: InputContainer) -> float | None:
    # AVI stores only decoding times, and its made-up display times come out of order.
    ticks = frame.dts if container.format.name == "avi" else frame.pts
    return None if ticks is None or not frame.time_base else float(ticks * frame.time_base)


def _packets(
    container: InputContainer, stream: av.VideoStream
) -> Iterator["av.Packet[av.VideoStream]"]:
    """The stream's packets. FFmpeg ends quietly where a file is cut short; this raises EOFError."""
    promised = reached = 0.0
    if container.format.name.startswith(_EXACT_CONTAINERS):
        promised = (container.duration or 0) / av.time_base
    elif container.format.name == "avi" and stream.time_base:
        promised = float(stream.frames * stream.time_base)
    # The sound may outlast the pictures, so every stream counts towards the length.
    for packet in container.demux():
        ticks = packet.dts if packet.pts is None else packet.pts
        if ticks is not None and packet.time_base:
            reached = max(reached, float((ticks + (packet.duration or 0)) * packet.time_base))
        # An empty packet repeats the last frame, but a decoder takes it for the end.
        if packet.stream.index == stream.index and (packet.size or ticks is None):
            yield packet  # type: ignore[misc]
    if promised - reached > max(0.2, 2 / frame_rate(stream)):
        raise EOFError(f"the file is cut short, and should last {promised:.2f} s")


def _skip_to(
    stamp: float, packets: Iterator["av.Packet[av.VideoStream]"]
) -> tuple[int, Iterator["av.Packet[av.VideoStream]"]]:
    """The count of frames before the last keyframe up to `stamp`, and the packets from there.

    Seeking would be quicker still, but would lose count of the frames.
    """
    skipped = 0
    held: list[av.Packet[av.VideoStream]] = []
    for packet in packets:
        if packet.pts is None or not packet.time_base:
            held.append(packet)
            break
        if packet.is_keyframe and packet.pts * packet.time_base <= stamp:
            skipped += sum(not earlier.is_discard for earlier in held)
            held = [packet]
        elif held and packet.pts < (held[0].pts or 0):
            skipped += not packet.is_discard  # Stored after the keyframe, but shown before it.
        else:
            held.append(packet)
            if packet.dts is not None and packet.dts * packet.time_base > stamp:
                break
    return skipped, itertools.chain(held, packets)
