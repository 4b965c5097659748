"""Numbering a video's frames so that those after a damaged stretch keep their numbers."""

_MAX_DECODER_DELAY = 32  # Frames: 16 for reordering, and one for each thread.


class FrameCounter:
    """Counts decoded frames, and the frames that were lost between them.

    A gap in the timestamps alone is a variable frame rate, and a break in the data alone is a
    splice between recordings. Together they are lost frames.

    Attributes:
        index: of the frame that was counted last.
        has_error: whether damage has come up since then.
    """

    def __init__(self, first_index: int, fps: float) -> None:
        self.index = first_index - 1
        self.has_error = False
        self._fps = fps
        self._stamp: float | None = None
        self._packet_stamp: float | None = None
        self._is_damaged = self._has_restarted = False
        self._suspect_until = self.index - 1
        self._gap, self._gap_index = 0, 0

    def note_packet(self, stamp: float | None, after_break: bool) -> None:
        """`stamp` is its decoding time, which goes back only where recordings were joined."""
        if after_break:
            self._suspect_until = self.index + _MAX_DECODER_DELAY
        if stamp is not None:
            self._has_restarted |= self._packet_stamp is not None and stamp < self._packet_stamp
            self._packet_stamp = stamp

    def note_error(self) -> None:
        """The decoder has refused a packet, or has had to conceal errors in a frame."""
        if not self._is_damaged and self.index - self._gap_index <= _MAX_DECODER_DELAY:
            self.index += self._gap  # It was no change of rate after all.
        self._is_damaged = self.has_error = True

    def is_late(self, stamp: float | None) -> bool:
        """Whether damage has put this frame after one that should follow it."""
        if stamp is None or self._stamp is None:
            return False
        return self._is_damaged and not self._has_restarted and stamp <= self._stamp

    def count(self, stamp: float | None) -> bool:
        """Move `index` on to the frame with this timestamp, and say if it comes upon damage."""
        if self._stamp is not None:
            expected = self._stamp + 1 / self._fps
            stamp = expected if stamp is None else stamp
            self._has_restarted &= stamp > self._stamp
            if (gap := round((stamp - expected) * self._fps)) > 0:
                if self._is_damaged or self.index <= self._suspect_until:
                    self.index += gap
                    self._is_damaged = self.has_error = True
                else:
                    self._gap, self._gap_index = gap, self.index
        self.index, self._stamp = self.index + 1, stamp
        damaged, self.has_error = self.has_error, False
        return damaged
