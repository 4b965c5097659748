"""Forward values and final boxes against Debian's darknet."""

import re

import darknet_oracle
import numpy as np
import pytest
from darknet_files import (
    HEADER,
    POOL,
    REGION,
    SMALL,
    ask_darknet,
    candidates,
    conv,
    differences,
    last,
    net,
    network_of,
    photo,
    write_network,
)

import findling

TOLERANCE = 5e-4

GRID = (
    " [connected] output=117 activation=linear [detection] side=3 num=2 classes=3 coords=4 sqrt=1 "
)
YOLO = last(16) + "[yolo] anchors=4,6,8,5,12,14,20,16 num=4 classes=3 mask="
NETWORKS = {
    "region": SMALL,
    "region without softmax": SMALL.replace("softmax=1", ""),
    "reorg": net() + conv(8) + POOL + conv(4) + "[route] layers=-3 [reorg] stride=2 "
    "[route] layers=-1,-3" + REGION,
    "pools on odd sides": net(37, 29) + conv(4) + POOL + "[maxpool] size=2 stride=1 "
    "[maxpool] size=5 stride=1 [maxpool] size=3 stride=2 padding=1" + REGION,
    "convolutions": net()
    + conv(8, 7, "pad=1 stride=2 activation=relu")
    + conv(8, 3, "groups=8 padding=2 activation=tanh")
    + conv(6, 2, "groups=2")
    + conv(6, 1, "pad=1 activation=leaky")
    + REGION,
    "shortcuts": net() + conv(6) + conv(6) + "[dropout] probability=.5 [shortcut] from=-3"
    + conv(4) + "[shortcut] from=0 activation=leaky" + conv(9) + "[shortcut] from=-2" + REGION,
    "two yolo heads": net() + conv(8) + POOL + conv(8) + POOL + YOLO + "2,3 [route] layers=3 "
    "[upsample] stride=2 scale=.5 [route] layers=-1,2" + YOLO + "1,0",
    "crop": net() + "[crop] crop_width=27 crop_height=20" + conv(4) + POOL + GRID,
    "crop alone": net() + "[crop] crop_width=32 crop_height=24 noadjust=1" + conv(4) + GRID,
    "local": net() + conv(16) + POOL + POOL + "[local] size=3 pad=1 filters=5 activation=leaky "
    "[local] size=2 stride=2 filters=3" + GRID,
    "connected": net() + conv(4) + POOL + "[connected] output=20 batch_normalize=1 "
    "activation=leaky" + GRID + "softmax=1",
    "wide": net(52, 50) + conv(64) + conv(72) + POOL + conv(64) + POOL + conv(64) + REGION,
}  # fmt: skip

FLOATS = {
    "yolov1": 197_328_243,
    "yolov1-small": 93_970_430,
    "yolov1-tiny": 27_099_950,
    "yolov2": 50_983_561,
    "yolov2-voc": 50_676_061,
    "yolov2-tiny": 11_237_145,
    "yolov2-tiny-voc": 15_867_885,
}


@pytest.fixture(scope="module")
def darknet():
    if not darknet_oracle.LIBRARY.exists():
        pytest.skip("Debian's package darknet is not installed")
    with darknet_oracle.darknet_process() as process:
        yield process


def largest_difference(darknet, cfg, **settings):
    detector, picture = findling.load(cfg, **settings).detector, photo()
    assert candidates(detector, picture)[1].std(axis=0).min() > 10 * TOLERANCE / len(
        detector.classes
    )
    return np.max(differences(detector, picture, ask_darknet(darknet, cfg, detector, picture)))


@pytest.mark.parametrize("name", NETWORKS)
def test_forward_values(darknet, tmp_path, name):
    assert largest_difference(darknet, write_network(tmp_path, NETWORKS[name])) < TOLERANCE


@pytest.mark.parametrize("version", [(0, 1, 0, 7), (0, 2, 0, 7, 0), (1001, 0, 0, 7)])
def test_headers_and_transposed_weights(darknet, tmp_path, version):
    header = np.array(version, "<i4").tobytes()
    cfg = write_network(tmp_path, NETWORKS["connected"], header)
    assert largest_difference(darknet, cfg) < TOLERANCE


@pytest.mark.parametrize("fit", ["stretch", "letterbox"])
@pytest.mark.parametrize("size", [(96, 54), (45, 90)])
@pytest.mark.parametrize("name", ["region", "two yolo heads"])
def test_final_boxes_on_a_picture_that_is_not_square(darknet, tmp_path, name, size, fit):
    cfg, picture = write_network(tmp_path, NETWORKS[name]), photo(*size)
    model = findling.load(cfg, fit=fit)
    boxes, scores = ask_darknet(darknet, cfg, model.detector, picture).final
    boxes = boxes.clip(0, size * 2)
    rows, kinds = np.nonzero(scores * (boxes[:, 2:] > boxes[:, :2]).all(axis=1, keepdims=True))
    found = model.detect(picture)
    assert len(found) == len(rows) > 0
    theirs = np.column_stack([boxes[rows] / 20, scores[rows, kinds], kinds])
    ours = np.column_stack([found.boxes / 20, found.scores, found.labels.astype(int)])
    assert np.abs(theirs[:, None] - ours).max(axis=2).min(axis=1).max() < TOLERANCE


@pytest.mark.parametrize("name", FLOATS)
def test_published_cfgs_need_the_published_number_of_weights(real_data, name):
    blocks = network_of(real_data / f"darknet/cfg/{name}.cfg").blocks
    assert sum(block.floats for block in blocks) == FLOATS[name]


@pytest.mark.parametrize("name", FLOATS)
def test_published_cfgs_at_a_sixteenth_of_their_width(darknet, real_data, tmp_path, name):
    text = (real_data / f"darknet/cfg/{name}.cfg").read_text()
    powers = "|".join(str(2**power) for power in range(6, 13))
    text = re.sub(rf"(?<==) ?({powers}|192)\b", lambda width: str(int(width[1]) // 16), text)
    text = re.sub(r"filters=(16|32)\b", "filters=4", text)
    assert largest_difference(darknet, write_network(tmp_path, text)) < TOLERANCE


def test_the_trained_yolo_fastest(darknet, real_data, tmp_path):
    trained = real_data / "darknet/trained/yolo-fastest-1.1/yolo-fastest-1.1.cfg"
    # Darknet's CPU code leaves out the epsilon of its GPU code, so it gets it in the variances.
    numbers = np.fromfile(trained.with_suffix(".weights"), "<f4")
    start = len(HEADER) // 4
    for block in network_of(trained).blocks:
        numbers[start:][3 * block.biases : 4 * block.biases] += 1e-5 * block.normalised
        start += block.floats
    (cfg := tmp_path / "net.cfg").write_bytes(trained.read_bytes())
    numbers.tofile(cfg.with_suffix(".weights"))
    model = findling.load(trained)
    picture = model.read(real_data / "darknet/images/dog.jpg")
    answer = ask_darknet(darknet, cfg, model.detector, picture)
    assert np.max(differences(model.detector, picture, answer)) < TOLERANCE
    assert np.count_nonzero(answer.final.scores) == len(model.detect(picture)) > 2
