import numpy as np
import pytest
import torch

from findling.features.resample import sample_windows
from findling.neural.models.dino_views import COST, Pose


@pytest.mark.parametrize("sign", [1, -1])
def test_the_nearest_pose_looks_as_the_view_does_and_can_be_undone(sign):
    steps = np.diag([sign, 1.0])
    picture = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    view = sample_windows(picture, np.array([[4 - [4, 4] @ steps, *steps]]), 8, 8, 1)
    plain = torch.tensor(picture).permute(2, 0, 1)[None].float()
    lean = np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
    pose = Pose.nearest(steps @ lean)
    np.testing.assert_allclose(pose.strike(plain, 1)[0], view, atol=1e-3)
    assert pose.flip(pose.strike(plain, 1)).equal(plain)


def test_a_view_from_afar_gets_a_small_pose_and_a_close_one_the_plain():
    plain = torch.zeros(1, 3, 64, 96)
    poses = [Pose.nearest(np.eye(2) * step) for step in (0.5, 1.1, 2, 50)]
    sides = [pose.strike(plain, 20).shape[2:] for pose in poses]
    assert sides == [(64, 96), (64, 96), (32, 48), (20, 24)]


def test_all_poses_together_cost_what_the_budget_expects():
    steps = np.geomspace(0.1, 20, 50)
    poses = {Pose.nearest(np.diag([sign, 1]) * step) for sign in (1, -1) for step in steps}
    plain = torch.zeros(1, 1, 200, 200)
    assert 0.9 * COST <= sum(pose.strike(plain, 1).numel() for pose in poses) / 200**2 <= COST
