"""Checkpoints of the networks in format 3, after four of five steps. Never write them again.

What they had learned was set to zero, so that they compress. The rest is as it was written.
"""

import lzma
from pathlib import Path

import pytest
from scenes import scenes

import findling
from findling.training.checkpoint import Checkpoint
from findling.workflow.methods import find_method

SETTINGS = {
    "finder": {"context": "vit_small_patch14_dinov2.lvd142m"},
    "ssd": {},
    "yolo1": {},
    "yolo2": {},
    "udn": {"proposals": 3},
    "udn-paper": {"proposals": 3, "preset": "paper"},
}
_NETWORK = "steps batch rate zoom mirror turn"
RELEASED_ORDER = {
    "finder": f"{_NETWORK} backbone fine_tune context",
    "heatmap": f"{_NETWORK} core",
    "ssd": f"{_NETWORK} backbone fine_tune preset shared_boxes",
    "yolo1": f"{_NETWORK} backbone fine_tune context preset grid predictors",
    "yolo2": f"{_NETWORK} backbone fine_tune preset anchors",
    "udn": "preset proposer proposals deformation visibility occlusion trust steps batch rate "
    "mirror backbone fine_tune",
}


@pytest.mark.parametrize("method", RELEASED_ORDER)
def test_the_settings_keep_the_order_in_which_checkpoints_hold_them(method):
    released = RELEASED_ORDER[method].split()
    names = find_method(method).parse_settings({}).model_dump()
    assert [name for name in names if name in released] == released


class RestoredError(Exception):
    """Ends a run at its first step."""


@pytest.mark.parametrize("name", SETTINGS)
def test_a_checkpoint_of_format_3_resumes(tmp_path, monkeypatch, name):
    stored = Path(__file__).with_name(f"{name}-3.checkpoint.xz")
    (checkpoint := tmp_path / "state").write_bytes(lzma.decompress(stored.read_bytes()))
    data = scenes(tmp_path, [["roof", "right"], ["right"], ["roof"]] * 2)
    attach = Checkpoint.attach

    def attach_for_any_data(checkpoint, ctx, identity):
        del identity["data"]  # The bytes of a PNG depend on the version of zlib.
        return attach(checkpoint, ctx, identity)

    def stop(doing, done, left):
        raise RestoredError(doing, done)

    monkeypatch.setattr(Checkpoint, "attach", attach_for_any_data)
    options = SETTINGS[name] | {"steps": 5, "batch": 2, "checkpoint": checkpoint, "resume": True}
    with pytest.raises(RestoredError) as first:
        findling.train(data, name.removesuffix("-paper"), progress=stop, **options)
    assert first.value.args[0] == "Training"
    assert first.value.args[1] > 0.8
