"""Our optimisers, against those of `torch.optim`."""

import pytest
import torch

from findling.neural.training.optimisers import SGD, Muon, StepSchedule

RATE = 0.01
PLATEAU = 0.2  # A fraction of the schedule at which Muon has its full rate.


def updates(name, shape, make_ours, make_theirs):
    """How far each optimiser moves a weight in ten steps on the same gradients."""
    random = torch.Generator().manual_seed(0)
    start = torch.randn(shape, generator=random)
    our_weight, their_weight, bias = start.clone(), start.clone(), torch.zeros(1)
    ours, theirs = make_ours({name: our_weight, "bias": bias}), make_theirs([their_weight])
    for number in range(10):
        their_weight.grad = torch.randn(shape, generator=random)
        ours.step([their_weight.grad.clone(), torch.ones(1)], number, PLATEAU)
        theirs.step()
    return our_weight - start, their_weight - start


def muon(weights):
    return Muon(weights, RATE, pretrained=("backbone.",))


@pytest.mark.parametrize(("shape", "decay"), [((4, 5), 5e-4), ((5,), 0)])
def test_sgd(shape, decay):
    ours, theirs = updates(
        "head.layer",
        shape,
        lambda weights: SGD(weights, RATE, StepSchedule([(0, 1), (0.1, 2), (0.5, 3)])),
        lambda weights: torch.optim.SGD(weights, 2 * RATE, momentum=0.9, weight_decay=decay),
    )
    torch.testing.assert_close(ours, theirs, atol=2e-6, rtol=0)


@pytest.mark.parametrize(
    ("name", "shape", "factor"),
    [
        ("head.hidden.bias", (32,), 1),
        ("head.predict.weight", (32, 48), 1),
        ("head.depthwise.weight", (32, 1, 5, 5), 1),
        ("backbone.layer.weight", (32, 48), 0.1),
    ],
)
def test_all_but_hidden_matrices_get_adam(name, shape, factor):
    def adam(weights):
        return torch.optim.AdamW(weights, factor * RATE, betas=(0.9, 0.99), weight_decay=0)

    torch.testing.assert_close(*updates(name, shape, muon, adam), atol=1e-5, rtol=0)


@pytest.mark.parametrize("shape", [(32, 48), (64, 24)])
def test_hidden_matrices_get_muon(shape):
    def reference(weights):
        options = {"weight_decay": 0.05, "momentum": 0.9, "adjust_lr_fn": "match_rms_adamw"}
        return torch.optim.Muon(weights, RATE, **options)

    ours, theirs = updates("head.hidden.weight", shape, muon, reference)
    assert (ours - theirs).norm() < 0.02 * theirs.norm()  # Theirs rounds to bfloat16.


def test_the_burn_in_rises_as_a_fourth_power():
    schedule = StepSchedule([(0, 1), (0.5, 0.1)], burn_in=0.1)
    assert [*map(schedule.factor, (0.05, 0.1, 0.5))] == pytest.approx([1 / 16, 1, 0.1])
