"""What Debian's darknet cannot check, against slow and obvious twins."""

import numpy as np
import pytest
from darknet_files import REGION, SMALL, candidates, conv, net, photo, write_network
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

import findling
from findling.neural.darknet import winograd
from findling.neural.darknet.cfg import Section
from findling.neural.darknet.layers import LayerStack, reorg
from findling.neural.darknet.onnx_builder import Graph
from findling.neural.inference.session import INPUT, OnnxRunner


def evaluate(operation, maps):
    graph = Graph()
    result = operation(graph.input(INPUT, maps.shape))
    graph.output("output", result)
    (output,) = OnnxRunner(graph.serialise())(maps.astype(np.float32))
    assert output.shape == result.shape
    return output


@pytest.mark.parametrize("tile", winograd.TILES)
@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (4, 12), (13, 7), (50, 61)])
def test_winograd_equals_direct_convolution(tile, rows, cols):
    random = np.random.default_rng(0)
    maps, weights, bias = map(random.standard_normal, [(1, 5, rows, cols), (7, 5, 3, 3), 7])
    windows = sliding_window_view(np.pad(maps[0], [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    due = np.einsum("cyxij,kcij->kyx", windows, weights) + bias[:, None, None]

    def convolve(x):
        matrices = list(map(x.graph.constant, winograd.transform_filters(weights, tile)))
        return winograd.convolve(x, matrices, x.graph.constant(bias), tile)

    np.testing.assert_allclose(evaluate(convolve, maps)[0], due, atol=2e-4)


def test_winograd_is_used_on_wide_layers_unless_switched_off(tmp_path):
    cfg = write_network(tmp_path, SMALL.replace("filters=8", "filters=64"))
    fast, plain = (
        candidates(findling.load(cfg, winograd=on).detector, photo())[1] for on in (True, False)
    )
    assert 0 < np.abs(fast - plain).max() < 1e-4


def test_a_network_in_pieces_equals_the_whole(tmp_path, monkeypatch):
    """Values skip pieces, a head ends early, weights are fed, and the last layer leads nowhere."""
    text = net(16, 16) + conv(64) * 3 + "[shortcut] from=-3" + REGION
    text += " [route] layers=0,3" + conv(4, 1) + "[connected] output=32"
    text += " [detection] side=2 classes=3 coords=4 [route] layers=1" + conv(64)
    cfg = write_network(tmp_path, text)
    whole = candidates(findling.load(cfg).detector, photo())
    monkeypatch.setattr("findling.neural.darknet.onnx_builder._SUBGRAPH_WEIGHTS", 1)
    detector = findling.load(cfg).detector
    assert len(detector.runner.network.graph.subgraphs()) == 7
    for given, due in zip(candidates(detector, photo()), whole, strict=True):
        np.testing.assert_allclose(given, due, rtol=1e-4, atol=1e-5)


def test_reorg_is_not_space_to_depth():
    section = Section("reorg", "", 1, {"stride": "2"})
    output = evaluate(
        lambda x: reorg(section, x, LayerStack(x.graph, 0)), np.arange(16).reshape(1, 4, 2, 2)
    )
    assert output.ravel().tolist() == [0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15]


class OneLayer:
    """A 1 x 1 convolution into a head with one anchor and one class, on a picture of 4 x 3."""

    picture = photo(4, 3)
    cells = np.array([(x, y) for y in range(3) for x in range(4)])

    def __init__(self, folder, activation, head="", filters=6, between="", channels=3):
        text = net(4, 3).replace("channels=3", f"channels={channels}")
        text += conv(filters, 1, f"activation={activation}") + between
        cfg = write_network(folder, f"{text} [yolo] anchors=2,3 classes=1 {head}")
        detector = findling.load(cfg).detector
        boxes, self.scores = candidates(detector, self.picture)
        self.centres, self.sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        numbers = np.fromfile(cfg.with_suffix(".weights"), "<f4", offset=20)
        colours = self.picture.reshape(-1, 3) / 255
        colours = colours if channels == 3 else colours @ [[0.299], [0.587], [0.114]]
        self.sums = colours @ numbers[filters:].reshape(filters, -1).T + numbers[:filters]

    def check(self, offsets, sizes, scores):
        np.testing.assert_allclose(self.centres, self.cells + offsets, atol=1e-5)
        np.testing.assert_allclose(self.sizes, sizes * [2, 3], atol=1e-4)
        np.testing.assert_allclose(self.scores[:, 0], scores.prod(axis=1), atol=1e-5)

    def check_plain(self, raw):
        self.check(expit(raw[:, :2]), np.exp(raw[:, 2:4]), expit(raw[:, 4:]))


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("mish", lambda x: x * np.tanh(np.log1p(np.exp(x)))),
        ("swish", lambda x: x * expit(x)),
        ("relu6", lambda x: x.clip(0, 6)),
    ],
)
def test_activations_of_the_fork(tmp_path, name, twin):
    layer = OneLayer(tmp_path, name)
    layer.check_plain(twin(layer.sums))


def test_route_takes_one_group(tmp_path):
    layer = OneLayer(
        tmp_path, "linear", filters=18, between="[route] layers=-1 groups=3 group_id=1"
    )
    layer.check_plain(layer.sums[:, 6:12])


def test_grey_input(tmp_path):
    layer = OneLayer(tmp_path, "linear", channels=1)
    layer.check_plain(layer.sums)


def test_scale_x_y_lets_centres_reach_past_their_cell(tmp_path):
    layer = OneLayer(tmp_path, "linear", "scale_x_y=1.2")
    raw = layer.sums
    layer.check(expit(raw[:, :2]) * 1.2 - 0.1, np.exp(raw[:, 2:4]), expit(raw[:, 4:]))


def test_new_coords(tmp_path):
    layer = OneLayer(tmp_path, "logistic", "new_coords=1 scale_x_y=2")
    raw = expit(layer.sums)
    layer.check(raw[:, :2] * 2 - 0.5, (2 * raw[:, 2:4]) ** 2, raw[:, 4:])


def test_a_grid_without_square_roots_gives_no_inverted_boxes(tmp_path):
    grid = "[connected] output=24 activation=linear [detection] side=2 coords=4 sqrt="
    squared, plain = (
        np.diff(candidates(findling.load(cfg).detector, photo())[0].reshape(-1, 2, 2), axis=1) / 8
        for cfg in (write_network(tmp_path, net(8, 8) + grid + n, name=n) for n in "10")
    )
    assert plain.min() == 0 < plain.max()
    np.testing.assert_allclose(plain[plain > 0] ** 2, squared[plain > 0], atol=1e-5)


def test_batch_normalisation_is_that_of_darknet_on_a_gpu(tmp_path):
    text = net(1, 1) + conv(6, 1, "batch_normalize=1") + "[yolo] anchors=1,1 classes=1"
    cfg = write_network(tmp_path, text)
    numbers = np.repeat([0, 1, 0, 1e-6, 1, 1, 1], 6).astype("<f4")
    cfg.with_suffix(".weights").write_bytes(bytes(16) + numbers.tobytes())
    weights = findling.load(cfg).detector.runner.arrays["layer0.weights"]
    np.testing.assert_allclose(weights, 301.51, atol=0.01)
