"""A video file's packets, with the signs of damage that FFmpeg itself passes over."""

import itertools
from bisect import bisect_left
from collections.abc import Iterator
from typing import TypeAlias

import av
from av.container import InputContainer

from findling.media.video.decoding import frame_rate, open_input

Packets: TypeAlias = Iterator["av.Packet[av.VideoStream]"]

# These stamp every packet with its time, and state their own length.
EXACT_CONTAINERS = ("mov,", "matroska,")
# More than lies between two packets of a sound Matroska or FLV file.
_MAX_HEADER_BYTES = 256


def video_packets(container: InputContainer, stream: av.VideoStream) -> Packets:
    """The stream's packets, with `is_corrupt` set where data is missing before one.

    FFmpeg ends quietly where a file is cut short; this raises EOFError.
    """
    packets = _demux(container, stream)
    if container.format.name == "mpegts":
        return _flagging_breaks(packets, container.name, stream)
    return packets


def _demux(container: InputContainer, stream: av.VideoStream) -> Packets:
    kind = container.format.name
    promised = reached = 0.0
    unread = position = 0
    if kind.startswith(EXACT_CONTAINERS):
        promised = (container.duration or 0) / av.time_base
    elif kind == "avi" and stream.time_base:
        promised, unread = float(stream.frames * stream.time_base), len(stream.index_entries)
    is_dense, skipped = kind.startswith(("matroska,", "flv")), False
    # The sound may outlast the pictures, so every stream counts towards the length.
    for packet in container.demux():
        ticks = packet.dts if packet.pts is None else packet.pts
        if ticks is not None and packet.time_base:
            reached = max(reached, float((ticks + (packet.duration or 0)) * packet.time_base))
        if is_dense and packet.pos is not None:
            skipped |= 0 < position < packet.pos - _MAX_HEADER_BYTES
            position = max(position, packet.pos) + packet.size
        # An empty packet repeats the last frame, but a decoder takes it for the end.
        if packet.stream.index == stream.index and (packet.size or ticks is None):
            if skipped:
                packet.is_corrupt, skipped = True, False
            unread -= packet.size > 0
            yield packet  # type: ignore[misc]
    if promised - reached > max(0.2, 2 / frame_rate(stream)):
        raise EOFError(f"the file is cut short, and should last {promised:.2f} s")
    if unread > 0:
        raise EOFError(f"{unread} of its frames are missing, so some may be misnumbered")


def _flagging_breaks(packets: Packets, url: str, stream: av.VideoStream) -> Packets:
    """FFmpeg's parser can lose a transport stream's flags, so a gap has them read without it."""
    interval = 1 / (frame_rate(stream) * float(stream.time_base or 1))
    previous, breaks = None, None
    for packet in packets:
        if packet.dts is not None:
            if previous is not None and packet.dts - previous > 1.5 * interval:
                breaks = _break_times(url, stream.index) if breaks is None else breaks
                if bisect_left(breaks, previous - 2 * interval) < bisect_left(breaks, packet.dts):
                    packet.is_corrupt = True
            previous = packet.dts
        yield packet


def _break_times(url: str, stream_index: int) -> list[int]:
    with open_input(url, options={"fflags": "noparse"}) as container:
        packets = container.demux(container.streams[stream_index])
        return sorted(each.dts for each in packets if each.is_corrupt and each.dts is not None)


def skip_to(stamp: float, packets: Packets) -> tuple[int, Packets]:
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
