import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from findling.media.pictures.reader import PictureReader

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (24, 32, 3), np.uint8)


def field(cell=0):
    """A fluorescent cell on the noise of a sensor."""
    values = RANDOM.normal(100, 2, (40, 40))
    values[10:20, 10:20] += cell
    return values.astype(np.uint16)


def fitted(folder, pictures, channels=(), **options):
    paths = [folder / f"{number}.tif" for number in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        colour = {"photometric": "rgb"} if picture.shape[-1] == 3 else {}
        tifffile.imwrite(path, picture, **colour, **options)
    reader = PictureReader(channels).fitted_to(paths)
    assert PictureReader.restore(json.loads(json.dumps(reader.header()))) == reader
    return reader


def test_a_dim_picture_stays_dim(tmp_path, caplog):
    read = fitted(tmp_path, [field(cell) for cell in (500, 700, 850)])
    empty, dim, bright = (int(read(field(cell))[15, 15, 0]) for cell in (0, 200, 800))
    assert (empty, dim, bright) == pytest.approx([25, 75, 225], abs=3)
    assert not caplog.text


def test_a_narrow_range_is_stretched_alike_in_all_pictures(tmp_path):
    read = fitted(tmp_path, [field(cell) + 30000 for cell in (240, 245)])
    assert read(field() + 30000).max() < 20
    assert int(read(field(120) + 30000)[15, 15, 0]) == pytest.approx(127, abs=10)


def test_each_channel_has_its_own_scale(tmp_path):
    picture = np.stack([field(3900), field(), field(150)])
    read = fitted(tmp_path, [picture], (2, 0), imagej=True, metadata={"axes": "CYX"})
    assert read(tmp_path / "0.tif")[15, 15].tolist() == pytest.approx([250, 249, 0], abs=8)
    assert np.array_equal(read(np.moveaxis(picture, 0, -1)), read(tmp_path / "0.tif"))


TWELVE, SIXTEEN = np.rint(RGB * (4095 / 255)).astype(np.uint16), RGB.astype(np.uint16) * 257
DEPTHS = {"8": RGB, "12": TWELVE, "16": SIXTEEN, "float": RGB / 255}


@pytest.mark.parametrize("trained", DEPTHS)
@pytest.mark.parametrize("given", DEPTHS)
def test_another_depth_is_converted_and_reported_once(tmp_path, caplog, trained, given):
    read = fitted(tmp_path, [DEPTHS[trained]])
    assert np.array_equal(read(DEPTHS[given]), RGB)
    messages = list(caplog.messages)
    assert bool(messages) == (trained != given)
    read(DEPTHS[given])
    assert caplog.messages == messages


def test_training_pictures_may_differ_in_depth(tmp_path):
    read = fitted(tmp_path, [*DEPTHS.values(), TWELVE, TWELVE])
    assert all(np.array_equal(read(picture), RGB) for picture in DEPTHS.values())


def test_a_dark_picture_in_floats_is_not_brightened(tmp_path):
    assert np.array_equal(fitted(tmp_path, [RGB])(RGB // 8 / 255), RGB // 8)


def test_a_damaged_training_picture_is_skipped(tmp_path):
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for path in paths:
        Image.fromarray(SIXTEEN[..., 0]).save(path)
    paths[0].write_bytes(paths[0].read_bytes()[:-300])
    assert PictureReader().fitted_to(paths) == PictureReader().fitted_to(paths[1:])
