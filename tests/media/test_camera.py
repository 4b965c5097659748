import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import pytest
from clips import number_on, numbered_clip
from clocks import PATIENCE_SECONDS
from commands import FileCamera
from cyclopts import App
from patches import patch_model

import findling
from findling.cli import options
from findling.cli.main import app
from findling.errors import FindlingError
from findling.media.addresses import as_source
from findling.media.pictures.loading import as_pixels
from findling.media.sources import expand_sources
from findling.media.video import camera
from findling.media.video.footage import Footage
from findling.media.video.frames import BrokenFootageError


class StagedCamera:
    """A file that sends one frame, and the rest only when the test says so."""

    def __init__(self, path, failure=None):
        self.file, self.failure = av.open(path), failure
        self.streams, self.size = self.file.streams, -1
        self.proceed, self.closed = threading.Event(), threading.Event()

    def decode(self, stream):
        for frame in self.file.decode(stream):
            yield frame
            self.proceed.wait(PATIENCE_SECONDS)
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
    assert staged.closed.wait(PATIENCE_SECONDS)
    (newest,) = frames
    assert (newest.index, number_on(newest.pixels)) == (49, 49)
    assert newest.time == pytest.approx(49 / 25)


def test_an_unplugged_camera_is_reported(tmp_path, monkeypatch):
    staged = StagedCamera(numbered_clip(tmp_path / "feed.mkv"), av.FFmpegError(5, "I/O error"))
    staged.proceed.set()
    monkeypatch.setattr(camera, "_connect", lambda source: staged)
    with pytest.raises(BrokenFootageError, match=r"camera:0 breaks at frame 50.*I/O error"):
        list(Footage("camera:0").frames())


def test_a_frame_is_searched_before_the_next_is_taken(tmp_path, monkeypatch):
    def counting(self, take=camera.Camera._take):
        taken.append(take(self))
        return taken[-1]

    taken, clip = [], numbered_clip(tmp_path / "feed.mkv")
    monkeypatch.setenv("FINDLING_THREADS", "2")
    monkeypatch.setattr(camera, "_connect", lambda source: FileCamera(clip))
    monkeypatch.setattr(camera.Camera, "_take", counting)
    with closing(findling.detect_each(patch_model(), "camera:0")) as results:
        next(results)
        assert len(taken) == 1


ADDRESSES = {
    "rtsp://me:secret@door.invalid/live/": "rtsp://door.invalid",
    "rtsp://door.invalid:554/user=me&password=secret&channel=1": "rtsp://door.invalid:554",
    "rtsps://[::1]:7441//secret/./a?next=rtsp://b//": "rtsps://[::1]:7441",
    "http://me:secret@secret@door.invalid?pwd=secret": "http://door.invalid",
    "https://me:secret/secret@door.invalid/video": "https://...",
    "rtmp://door.invalid/pass=secret@secret": "rtmp://...",
}


@pytest.fixture
def opened(monkeypatch):
    """The addresses that FFmpeg is given. It connects to none of them."""
    urls = []

    def refuse(url, *mode, **options):
        urls.append(url)
        raise av.FFmpegError(111, "Connection refused", url)

    monkeypatch.setattr(av, "open", refuse)
    return urls


@pytest.mark.parametrize(("url", "name"), ADDRESSES.items())
def test_an_address_reaches_ffmpeg_as_typed_and_only_its_host_is_shown(opened, url, name):
    def command(sources: options.Sources, /):
        return sources

    paths = App(default_command=command)([url], result_action="return_value")
    (source,) = expand_sources(paths)
    assert "secret" not in f"{paths} {source} {source.path} {source.path.absolute()}"
    for given in (url, source.path):
        with pytest.raises(FindlingError, match=f"open {re.escape(name)}: Connection refused"):
            Footage(given)
    assert opened == [url, url]
    with pytest.raises(FindlingError, match=f"Cannot read {re.escape(name)}: "):
        as_pixels(url)
    with pytest.raises(FindlingError, match=f"^Cannot open {re.escape(name)}: "):
        next(findling.detect_each("person", url))


@pytest.mark.parametrize(
    "line",
    [
        "detect {} cells.findling",
        "detect person a.jpg --draw {}",
        "track clip.mov --box 1,1,9,9 -o {}",
        "evaluate person {}",
        "compare data {}",
        "show person {} -o a.png",
    ],
)
def test_an_address_in_the_place_of_a_file_is_refused_by_its_public_name(line):
    with pytest.raises(FindlingError, match=r"^rtsp://door\.invalid is a network address"):
        app.parse_args(line.format("rtsp://me:secret@door.invalid/secret").split())


@pytest.mark.parametrize("line", ["{}", "show m a.png {} -o b.png", "track a --threads {}"])
def test_the_parser_quotes_no_password(line, capsys):
    with pytest.raises(SystemExit):
        app.parse_args(line.format("rtsp://me:secret@door.invalid/secret").split())
    printed = capsys.readouterr().err
    assert "rtsp://door.invalid" in printed
    assert "secret" not in printed


def test_an_address_that_was_made_a_path_gets_its_slashes_back(opened):
    with pytest.raises(FindlingError, match=r"open rtsp://door\.invalid: "):
        Footage(Path("rtsp://me:secret@door.invalid/live"))
    assert opened == ["rtsp://me:secret@door.invalid/live"]


def test_two_cameras_on_one_host_have_different_names():
    sources = expand_sources([as_source(f"rtsp://nvr.invalid/{n}") for n in "ab"])
    assert [(str(path), path.url) for path, _ in sources] == [
        ("rtsp://nvr.invalid", "rtsp://nvr.invalid/a"),
        ("rtsp://nvr.invalid#2", "rtsp://nvr.invalid/b"),
    ]


@pytest.mark.parametrize("is_file", [False, True])
def test_http_serves_a_live_stream_but_no_file(tmp_path, monkeypatch, is_file):
    content, requests = numbered_clip(tmp_path / "feed.mkv").read_bytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            length = f"Content-Length: {len(content)}\r\n" * is_file
            self.wfile.write(f"HTTP/1.0 200 OK\r\n{length}\r\n".encode() + content)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a//b/?pwd=secret"
        if is_file:
            with pytest.raises(FindlingError, match=r":\d+ sends a file, not a live stream"):
                Footage(url)
        else:
            with closing(Footage(url).frames()) as frames:
                frame = next(frames)
            assert number_on(frame.pixels) == frame.index
    assert requests == ["/a//b/?pwd=secret"]
