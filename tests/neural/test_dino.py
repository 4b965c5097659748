import numpy as np
import pytest
import torch

from findling.features.resample import sample_windows
from findling.neural.models.dino import MULTI_SCALE_COST, ScaleFlip


@pytest.mark.parametrize("sign", [1, -1])
def test_the_nearest_scale_flip_looks_like_the_crop_and_can_be_undone(sign):
    steps = np.diag([sign, 1.0])
    picture = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    crop = sample_windows(picture, np.array([[4 - [4, 4] @ steps, *steps]]), 8, 8, 1)
    plain = torch.tensor(picture).permute(2, 0, 1)[None].float()
    rotation = np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
    variant = ScaleFlip.nearest(steps @ rotation)
    np.testing.assert_allclose(variant.apply(plain, 1)[0], crop, atol=1e-3)
    assert variant.flip(variant.apply(plain, 1)).equal(plain)


def test_a_zoomed_out_crop_gets_a_small_scale_and_a_close_one_the_plain():
    plain = torch.zeros(1, 3, 64, 96)
    variants = [ScaleFlip.nearest(np.eye(2) * step) for step in (0.5, 1.1, 2, 50)]
    sides = [variant.apply(plain, 20).shape[2:] for variant in variants]
    assert sides == [(64, 96), (64, 96), (32, 48), (20, 24)]


def test_all_scales_and_flips_together_cost_what_the_budget_expects():
    steps = np.geomspace(0.1, 20, 50)
    variants = {ScaleFlip.nearest(np.diag([sign, 1]) * step) for sign in (1, -1) for step in steps}
    plain = torch.zeros(1, 1, 200, 200)
    assert (
        0.9 * MULTI_SCALE_COST
        <= sum(variant.apply(plain, 1).numel() for variant in variants) / 200**2
        <= MULTI_SCALE_COST
    )
