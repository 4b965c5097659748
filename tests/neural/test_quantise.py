import numpy as np
import pytest
import torch
from scenes import scene
from torch import nn

from findling.neural.inference.session import INPUT, OnnxRunner
from findling.neural.models.backbones import InputNorm, to_graph
from findling.neural.models.layers import FeatureStages
from findling.neural.models.quantise import quantise_convolutions


def graph_with(activation):
    torch.manual_seed(0)
    first = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), activation)
    layers = InputNorm(FeatureStages(first, nn.Conv2d(16, 8, 3, 2, 1)), (0.5,) * 3, (0.25,) * 3)
    return to_graph(layers, INPUT, ["first", "second"], 32)


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.ReLU6()])
def test_integer_convolutions_give_nearly_the_same_maps_in_silence(activation, capfd):
    picture, _ = scene(["roof", "left"], np.random.default_rng(0))
    pixels = np.asarray(picture, np.float32).transpose(2, 0, 1)[None].copy()
    quantised = quantise_convolutions(graph_with(activation))
    assert "QuantizeLinear" in {node.op_type for node in quantised.graph.node}
    assert {node.domain for node in quantised.graph.node} == {""}
    exact = OnnxRunner(graph_with(activation).SerializeToString())(pixels)
    for rounded, true in zip(OnnxRunner(quantised.SerializeToString())(pixels), exact, strict=True):
        assert np.linalg.norm(rounded - true) < 0.06 * np.linalg.norm(true)
    assert capfd.readouterr() == ("", "")


def test_a_network_with_other_activations_is_left_alone():
    assert quantise_convolutions(graph_with(nn.SiLU())) == graph_with(nn.SiLU())
