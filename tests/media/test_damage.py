"""Damage that decoders paper over is reported, and harmless oddities are not."""

import av
import numpy as np
import pytest
import tifffile
from clips import number_on, numbered, numbered_clip, write_clip
from PIL import Image

from findling import FindlingError, Footage
from findling.media.pictures.loading import as_pixels, is_stack
from findling.media.video.frames import BrokenFootageError

NOISE = np.random.default_rng(0).integers(0, 40, (60, 64, 96, 1), np.uint8)
PICTURE = numbered(90) + NOISE[0] // 2
END = b"\xff\xd9"


def saved(path, mode="RGB", **options):
    Image.fromarray(PICTURE).convert(mode).save(path, quality=95, **options)
    return path.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:1500] + END,
        lambda data: data[:1500] + data[2000:],
        lambda data: data[:1500].ljust(len(data), b"\0"),
        lambda data: data[:1500] + bytes(512) + data[2012:],
    ],
)
@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "RGB"), ("a.jpg", "L"), ("a.jpg", "CMYK"), ("a.png", "RGB")]
)
def test_a_damaged_picture_is_named(tmp_path, name, mode, damage):
    path = tmp_path / name
    path.write_bytes(damage(saved(path, mode)))
    with pytest.raises(FindlingError, match=f"{name} is damaged"):
        as_pixels(path)


@pytest.mark.parametrize(
    "oddity",
    [
        lambda data: data.removesuffix(END),
        lambda data: data.removesuffix(END) + bytes(500) + END,
        lambda data: data.removesuffix(END) + b"webcam" + END,
        lambda data: data.replace(b"\xff\xdb", b"left by an old editor\xff\xdb", 1),
        lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2"),
    ],
)
def test_an_odd_jpeg_with_all_its_pixels_is_read(tmp_path, oddity):
    data = saved(path := tmp_path / "a.jpg")
    expected = as_pixels(path)
    path.write_bytes(oddity(data))
    assert np.array_equal(as_pixels(path), expected)


@pytest.mark.parametrize(
    ("pages", "options"),
    [
        (0, {"tile": (16, 16)}),
        (0, {"rowsperstrip": 8, "compression": "zlib"}),
        (slice(6), {"ome": True}),
        (slice(6), {"ome": True, "bigtiff": True, "compression": "zlib"}),
        (slice(6), {"imagej": True}),
        (slice(6), {"imagej": True, "truncate": True}),
        (slice(6), {"truncate": True}),
        (slice(6), {"metadata": None}),
    ],
)
def test_a_tiff_that_is_cut_short_is_named(tmp_path, pages, options):
    tifffile.imwrite(path := tmp_path / "a.tif", NOISE[pages, ..., 0], **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(FindlingError, match=r"a\.tif is damaged or cut short"):
        list(Footage(path).frames()) if is_stack(path) else as_pixels(path)


def clip_with_a_hole(path, codec):
    """Zeros from within the 25th packet to the 32nd."""
    write_clip(path, [numbered(n) - 20 + NOISE[n] for n in range(60)], codec)
    with av.open(path) as file:
        positions = [packet.pos for packet in file.demux()]
    content = bytearray(path.read_bytes())
    start, end = positions[24] + 188, positions[31]
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("fps", [None, 5])
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.ts", "libx264"), ("a.ts", "mpeg2video"), ("a.mkv", "libx264"), ("a.mp4", "libx264")],
)
def test_frames_keep_their_numbers_after_damage_which_is_an_error(tmp_path, name, codec, fps):
    footage, frames = Footage(clip_with_a_hole(tmp_path / name, codec), fps), []
    with pytest.raises(BrokenFootageError, match=r"is damaged, first at frame 2\d") as raised:
        frames.extend(footage.frames())
    assert f"Frames lost: {60 - len(frames)}." in str(raised.value)
    last = [(frame.index, number_on(frame.pixels), frame.time) for frame in frames[-10:]]
    assert last == [(n, n, pytest.approx(n / (fps or 25))) for n in range(50, 60)]
    with pytest.raises(BrokenFootageError):
        list(footage.frames(end=55 / footage.fps))
    assert [frame.index for frame in footage.frames(end=10 / footage.fps)] == list(range(10))


def test_damage_ends_a_video_whose_frames_have_no_times(tmp_path):
    with pytest.raises(BrokenFootageError, match=r"a\.avi breaks at frame"):
        list(Footage(clip_with_a_hole(tmp_path / "a.avi", "mjpeg")).frames())


def test_a_pause_in_an_undamaged_transport_stream_is_no_damage(tmp_path):
    path = numbered_clip(tmp_path / "a.ts", 20, millis=[40 * n + 900 * (n > 12) for n in range(20)])
    assert [frame.index for frame in Footage(path).frames()] == list(range(20))
