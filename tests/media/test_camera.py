import threading

import av
import pytest
from clips import number_on, numbered_clip

from findling.core.errors import FindlingError
from findling.media import camera
from findling.media.frames import BrokenFootageError
from findling.media.video import Footage


class StagedCamera:
    """A file that sends one frame, and the rest only when the test says so."""

    def __init__(self, path, failure=None):
        self.file, self.failure = av.open(path), failure
        self.streams = self.file.streams
        self.proceed, self.closed = threading.Event(), threading.Event()

    def decode(self, stream):
        for frame in self.file.decode(stream):
            yield frame
            self.proceed.wait(5)
        if self.failure:
            raise self.failure

    def close(self):
        self.file.close()
        self.closed.set()


def test_a_slow_reader_gets_the_newest_frame(tmp_path, monkeypatch):
    staged = StagedCamera(numbered_clip(tmp_path / "feed.mkv"))
    monkeypatch.setattr(camera, "_connect", lambda source: staged)
    frames = Footage("camera:0").frames()
    assert next(frames).index == 0
    staged.proceed.set()
    assert staged.closed.wait(5)
    (newest,) = frames
    assert (newest.index, number_on(newest.pixels)) == (49, 49)
    assert newest.time == pytest.approx(49 / 25)


def test_an_unplugged_camera_is_reported(tmp_path, monkeypatch):
    staged = StagedCamera(numbered_clip(tmp_path / "feed.mkv"), av.FFmpegError(5, "I/O error"))
    staged.proceed.set()
    monkeypatch.setattr(camera, "_connect", lambda source: staged)
    with pytest.raises(BrokenFootageError, match=r"camera:0 breaks at frame 50.*I/O error"):
        list(Footage("camera:0").frames())


def test_a_refusal_does_not_show_the_password(monkeypatch):
    def refuse(url, **options):
        assert url == "rtsp://me:secret@door.invalid/live"
        raise av.FFmpegError(111, "Connection refused", url)

    monkeypatch.setattr(av, "open", refuse)
    with pytest.raises(FindlingError, match=r"open rtsp://door\.invalid/live: Connection refused"):
        Footage("rtsp:/me:secret@door.invalid/live")
