import numpy as np
import pytest
import tifffile
from PIL import Image

from findling import FindlingError, Footage
from findling.media.pictures.loading import as_pixels, is_stack, picture_size
from findling.media.pictures.reader import PictureReader

TZCYX = np.random.default_rng(0).integers(0, 4096, (2, 3, 5, 12, 16), np.uint16)
FRAMES = np.moveaxis(TZCYX, 2, -1).reshape(6, 12, 16, 5)


def values_of(path):
    return np.array([frame.raster.values for frame in Footage(path).frames()])


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TZCYX", {"imagej": True}),
        ("TZCYX", {"imagej": True, "truncate": True, "byteorder": ">"}),
        ("TZCYX", {"imagej": True, "compression": "zlib"}),
        ("TZCYX", {"ome": True}),
        ("CTZYX", {"ome": True, "compression": "lzw"}),
        ("TCZYX", {"ome": True, "tile": (16, 16)}),
        ("TZYXC", {"planarconfig": "contig", "compression": "zlib"}),
    ],
)
def test_the_metadata_tells_frames_from_channels(tmp_path, axes, options):
    stored = TZCYX.transpose(["TZCYX".index(axis) for axis in axes])
    path, metadata = tmp_path / "a.tif", {"axes": axes}
    tifffile.imwrite(path, stored, photometric="minisblack", metadata=metadata, **options)
    assert np.array_equal(values_of(path), FRAMES)


@pytest.mark.parametrize("mode", ["L", "RGB", "P", "CMYK"])
def test_pages_without_metadata_are_frames(tmp_path, mode):
    pages = [Image.fromarray(frame[..., :3].astype(np.uint8)).convert(mode) for frame in FRAMES]
    pages[0].save(path := tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    frames = list(Footage(path, fps=2).frames(start=1))
    assert [(frame.index, frame.time) for frame in frames] == [(2, 1), (3, 1.5), (4, 2), (5, 2.5)]
    assert np.array_equal([f.pixels for f in frames], [page.convert("RGB") for page in pages[2:]])


def test_pages_appended_one_by_one_are_frames(tmp_path):
    for frame in FRAMES:
        tifffile.imwrite(path := tmp_path / "a.tif", frame[..., 0], append=True)
    assert np.array_equal(values_of(path), FRAMES[..., :1])
    tifffile.imwrite(path, FRAMES[0, :5, :, 0], append=True)
    with pytest.raises(FindlingError, match="2 different sizes"):
        Footage(path)


def test_the_channels_of_one_frame_are_one_picture(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", TZCYX[0, 0], ome=True, metadata={"axes": "CYX"})
    assert (is_stack(path), picture_size(path)) == (False, (16, 12))
    with pytest.raises(FindlingError, match=r"a\.tif has 5 channels.*--set channels="):
        PictureReader()(path)
    with pytest.raises(FindlingError, match="has no channel 5"):
        PictureReader((1, 5))(path)
    grey = [as_pixels(plane)[..., 0] for plane in TZCYX[0, 0]]
    assert np.array_equal(PictureReader((3,))(path), np.dstack([grey[3]] * 3))
    for picture in (path, FRAMES[0]):
        assert np.array_equal(
            PictureReader((4, 0))(picture), np.dstack([grey[4], grey[0], 0 * grey[0]])
        )
    assert np.array_equal(as_pixels(path)[..., 0], np.maximum(grey[0], grey[3]))


def test_a_stack_that_is_cut_short_keeps_its_first_frames(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for frame in FRAMES:
            file.write(frame[..., 0], compression="zlib", metadata=None)
    path.write_bytes(path.read_bytes()[:-100])
    frames = []
    with pytest.raises(FindlingError, match=r"a\.tif breaks at frame 5"):
        frames.extend(Footage(path).frames())
    assert len(frames) == 5
