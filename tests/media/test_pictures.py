import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from imagecodecs import png_encode
from PIL import Image, ImageFile, ImageOps

from findling import FindlingError
from findling.media.pictures.loading import as_pixels, fingerprint, picture_size
from findling.media.pictures.reader import PictureReader

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
GREY = RGB[..., 0]
GREY_AS_RGB = np.dstack([GREY] * 3)


def distance(first, second):
    return np.abs(first.astype(int) - second).max()


def tagged(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def rotated_by_pillow(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[274] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
@pytest.mark.parametrize("stored", [RGB, GREY], ids=["colour", "grey"])
def test_every_orientation_comes_upright(tmp_path, stored, suffix, orientation):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(stored).save(path, exif=tagged(orientation), lossless=True)
    expected = rotated_by_pillow(as_pixels(stored), orientation)
    assert np.array_equal(as_pixels(path), expected)
    assert picture_size(path) == expected.shape[1::-1]


def test_a_jpeg_is_rotated_as_a_path_and_as_an_open_image(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg", exif=tagged(6))
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
        assert np.array_equal(as_pixels(image), expected)
        assert np.array_equal(as_pixels(ImageOps.exif_transpose(image)), expected)
    assert np.array_equal(as_pixels(str(path)), expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_the_size_needs_no_decoding(tmp_path, monkeypatch, suffix):
    Image.fromarray(RGB).save(path := tmp_path / f"a.{suffix}")
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    assert picture_size(path) == (32, 24)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("1", "png"), ("L", "png"), ("P", "gif"), ("LA", "png"), ("LA", "tif"), ("CMYK", "tif")],
)
def test_colour_modes(tmp_path, mode, suffix):
    image = Image.fromarray(RGB).convert(mode)
    image.save(path := tmp_path / f"a.{suffix}")
    assert np.array_equal(as_pixels(path), image.convert("RGB"))


def test_transparency_is_white_unless_it_is_everywhere():
    rgba = np.dstack([RGB, np.zeros_like(GREY)])
    assert np.array_equal(as_pixels(rgba), RGB)
    rgba[:10, :, 3], rgba[10, :, 3] = 255, 100
    expected = Image.alpha_composite(Image.new("RGBA", (32, 24), "white"), Image.fromarray(rgba))
    assert distance(as_pixels(rgba), np.asarray(expected)[..., :3]) <= 1


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        RGB.astype(np.float16),
        RGB.astype(np.int64),
        RGB.astype(np.uint16) * 257,
        (RGB.astype(np.uint16) * 257).astype(">u2"),
        np.rint(RGB * (4095 / 255)).astype(np.uint16),
        RGB * 3.0 - 400,
        RGB.astype(np.uint16) + 30000,
        np.asfortranarray(RGB),
        RGB[..., ::-1].copy()[..., ::-1],
    ],
)
def test_arrays_of_any_depth_and_layout_give_the_same_pixels(array):
    before = array.copy()
    pixels = as_pixels(array)
    assert np.array_equal(pixels, RGB)
    assert pixels.dtype == np.uint8
    assert pixels.flags.c_contiguous
    assert np.array_equal(array, before)


def test_a_hot_pixel_and_a_nan_do_not_set_the_scale():
    values = np.tile(GREY, (6, 6)) + 100.0
    values[0, :2] = 65535, np.nan
    pixels = as_pixels(values)[..., 0]
    assert pixels[0, :2].tolist() == [255, 0]
    assert np.ptp(pixels[1:]) > 120


@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_twelve_bit_colour_keeps_its_low_bits(tmp_path, layout):
    deep = RGB.astype(np.uint16) * 16
    stored = deep if layout == "contig" else np.moveaxis(deep, 2, 0)
    options = {"photometric": "rgb", "planarconfig": layout, "extratags": [(274, "H", 1, 8)]}
    tifffile.imwrite(path := tmp_path / "a.tif", stored, **options)
    assert distance(as_pixels(path), rotated_by_pillow(RGB, 8)) <= 1


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_a_16_bit_png_keeps_its_low_bits(tmp_path, channels):
    deep = RGB.astype(np.uint16) * 16
    opaque = np.full(GREY.shape, 65535, np.uint16)
    values = np.dstack([deep[..., : 1 if channels == 2 else 3], opaque])[..., :channels]
    (path := tmp_path / "a.png").write_bytes(png_encode(np.ascontiguousarray(values)))
    assert distance(as_pixels(path), GREY_AS_RGB if channels == 2 else RGB) <= 1


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (RGB.astype(np.uint16) * 16, {"compression": "lzw", "predictor": True}),
        (RGB.astype(np.uint16) * 16, {"tile": (16, 16), "byteorder": ">"}),
        (RGB / np.float32(255), {"compression": "zlib", "predictor": True, "photometric": "rgb"}),
        (np.dstack([RGB, GREY]), {"photometric": "rgb", "extrasamples": [0]}),
        (np.moveaxis(RGB, 2, 0), {"imagej": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_tiffs_of_every_build(tmp_path, values, options):
    tifffile.imwrite(path := tmp_path / "a.tif", values, **options)
    assert distance(as_pixels(path), RGB) <= 1


@pytest.mark.parametrize("white", [255, 65535])
def test_a_tiff_may_count_from_white(tmp_path, white):
    values = (white - GREY.astype(int) * (white // 255)).astype(np.min_scalar_type(white))
    tifffile.imwrite(path := tmp_path / "a.tif", values, photometric="miniswhite")
    assert np.array_equal(as_pixels(path), GREY_AS_RGB)


def test_a_cmyk_jpeg_and_a_transparent_palette(tmp_path):
    Image.new("RGB", (16, 16), (200, 30, 90)).convert("CMYK").save(tmp_path / "a.jpg")
    assert distance(as_pixels(tmp_path / "a.jpg"), (200, 30, 90)) <= 2
    image = Image.fromarray(np.array([[0, 1]], np.uint8), "P")
    image.putpalette([0, 0, 0, 9, 8, 7])
    image.save(tmp_path / "a.png", transparency=0)
    assert as_pixels(tmp_path / "a.png").tolist() == [[[255] * 3, [9, 8, 7]]]


def test_bands_change_nothing(tmp_path, monkeypatch):
    Image.fromarray(np.dstack([RGB, GREY])).save(path := tmp_path / "a.png")
    whole = as_pixels(path), as_pixels(RGB * 3.0)
    monkeypatch.setattr("findling.media.pictures.raster._BAND_PIXELS", 170)
    assert np.array_equal(whole, (as_pixels(path), as_pixels(RGB * 3.0)))


def test_16_bit_grey_files(tmp_path):
    deep = Image.fromarray(GREY.astype(np.uint16) * 257)
    deep.save(tmp_path / "a.png")
    deep.save(tmp_path / "lzw.tif", compression="tiff_lzw")
    tifffile.imwrite(tmp_path / "double.tif", GREY / 255)
    for path in tmp_path.iterdir():
        assert np.array_equal(as_pixels(path), GREY_AS_RGB), path


def test_no_first_frame_is_taken_for_the_whole(tmp_path):
    first, *others = (Image.fromarray(plane) for plane in np.moveaxis(RGB, 2, 0))
    for name in ("pages.tif", "a.gif", "a.png"):
        first.save(tmp_path / name, save_all=True, append_images=others)
    options = {"imagej": True, "metadata": {"axes": "ZYX"}}
    tifffile.imwrite(tmp_path / "one-ifd.tif", np.stack([GREY] * 3), truncate=True, **options)
    for path in tmp_path.iterdir():
        for read in (as_pixels, picture_size):
            with pytest.raises(FindlingError, match=f"{path.name} is an? .* of 3 frames"):
                read(path)


def test_a_thumbnail_does_not_make_a_stack(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        file.write(RGB)
        file.write(RGB[::5, ::3], subfiletype=1)
    assert np.array_equal(as_pixels(path), RGB)


def test_the_extension_may_lie(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "né #1.JPG", format="PNG")
    assert np.array_equal(as_pixels(path), RGB)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    Image.fromarray(RGB).save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(FindlingError, match=f"cut.{suffix} is damaged"):
        as_pixels(path)


def test_missing_and_foreign_files_are_named(tmp_path):
    with pytest.raises(FindlingError, match=r"Cannot read .*gone\.jpg"):
        as_pixels(tmp_path / "gone.jpg")
    (tmp_path / "notes.jpg").write_text("notes")
    with pytest.raises(FindlingError, match=r"notes\.jpg is not a picture"):
        as_pixels(tmp_path / "notes.jpg")


def png_that_claims(path, side):
    Image.fromarray(RGB).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    return path


@pytest.mark.filterwarnings("error")
def test_a_hundred_megapixels_draw_no_warning(tmp_path):
    assert picture_size(png_that_claims(tmp_path / "a.png", 10000)) == (10000, 10000)


def test_limits_are_enforced_in_little_time_and_memory(tmp_path):
    pytest.importorskip("resource")
    png_that_claims(tmp_path / "1.png", 60000)
    png_that_claims(tmp_path / "2.png", 13300)
    for name, tags in {"3.tif": (60000, 60000), "4.tif": (13000, 13000)}.items():
        tifffile.imwrite(tmp_path / name, np.zeros((8, 8, 4)), photometric="rgb", metadata=None)
        with tifffile.TiffFile(tmp_path / name, mode="r+") as file:
            for tag, side in zip(("ImageWidth", "ImageLength"), tags, strict=True):
                file.pages.first.tags[tag].overwrite(side)
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
import numpy, findling, findling.media.pictures.loading
for picture in *sys.argv[1:], numpy.broadcast_to(0, (60000, 60000)):
    try:
        findling.media.pictures.loading.as_pixels(picture)
    except findling.FindlingError as error:
        print(str(error).split("limit of ")[1].split(".")[0])
"""
    command = [sys.executable, "-c", script, *sorted(tmp_path.iterdir())]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    limits = subprocess.check_output(command, text=True, env=environment).splitlines()
    assert limits == ["175,000,000 pixels"] * 3 + ["4 GiB of values", "175,000,000 pixels"]


@pytest.mark.parametrize("array", [np.zeros((3, 8, 8)), np.zeros((0, 8)), np.zeros(8), None])
def test_arrays_that_are_not_pictures(array):
    with pytest.raises(FindlingError, match="The array"):
        as_pixels(array)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["jpg", "png", "tif", "gif"]), st.integers(0, 200), st.integers(0, 255))
def test_a_damaged_file_gives_pixels_or_a_message(tmp_path_factory, suffix, position, byte):
    Image.fromarray(RGB).save(path := tmp_path_factory.mktemp("damage") / f"a.{suffix}")
    content = bytearray(path.read_bytes())
    content[position] = byte
    path.write_bytes(content)
    try:
        outcome = as_pixels(path).shape[2] == 3
    except FindlingError as error:
        outcome = path.name in str(error)
    assert outcome


def test_a_fingerprint_follows_the_content(tmp_path):
    for name, content in {"a": b"1", "b": b"1", "c": b"2"}.items():
        (tmp_path / name).write_bytes(content)
    assert fingerprint(tmp_path / "a") == fingerprint(tmp_path / "b") != fingerprint(tmp_path / "c")


@pytest.mark.parametrize("trailer", [b"", b"a phone's motion clip"])
@pytest.mark.parametrize(
    "options",
    [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"keep_rgb": True}],
)
def test_a_jpeg_has_the_pixels_that_pillow_gives_it(tmp_path, options, trailer):
    noise = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.jpg", **options)
    path.write_bytes(path.read_bytes() + trailer)
    assert np.array_equal(as_pixels(path), Image.open(path))


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    ("dtype", "stated"),
    [("f4", "-9999"), ("f4", "-3.40282e+38"), ("f4", "nan"), ("i2", "-32768"), ("u2", "65535")],
)
def test_pixels_with_no_data_do_not_set_the_scale(tmp_path, dtype, stated, tiled):
    values = (GREY + 3000.0).astype(dtype)
    expected = as_pixels(values[5:])
    values[:5] = np.finfo(dtype).min if "e" in stated else float(stated)
    options = {"extratags": [(42113, "s", 0, stated)], "tile": (16, 16) if tiled else None}
    tifffile.imwrite(path := tmp_path / "a.tif", values, **options)
    for pixels in (as_pixels(path), PictureReader((0,)).fitted_to([path])(path)):
        assert np.array_equal(pixels[5:], expected)
        assert not pixels[:5].any()


def test_transparent_pixels_do_not_set_the_scale(tmp_path):
    values = np.dstack([GREY + np.uint16(30000), np.full(GREY.shape, 65535, np.uint16)])
    values[:5] = 0
    tifffile.imwrite(path := tmp_path / "a.tif", values, photometric=1, extrasamples=[2])
    assert np.array_equal(as_pixels(path)[5:], as_pixels(values[5:, :, 0]))


@pytest.mark.parametrize("tag", ["assocalpha", "unassalpha"])
def test_infrared_that_is_tagged_as_alpha_is_left_out(tmp_path, caplog, tag):
    bands = np.dstack([RGB, GREY // 2])
    tifffile.imwrite(path := tmp_path / "a.tif", bands, photometric="rgb", extrasamples=[tag])
    assert np.array_equal(PictureReader((3, 0, 1))(path), bands[..., [3, 0, 1]])
    assert not caplog.text
    assert np.array_equal(PictureReader()(path), RGB)
    assert "a.tif has a further band, such as infrared" in caplog.text

    bands[..., 3], bands[:5] = 255, 0
    tifffile.imwrite(path, bands, photometric="rgb", extrasamples=[tag])
    assert np.array_equal(as_pixels(path), np.where(bands[..., 3:], RGB, 255))
