"""A setting works or is refused, and `auto` never guesses whose it is."""

import signal

import pytest
from scenes import scenes

import findling
from findling import FindlingError
from findling.core.settings import Settings
from findling.workflow import methods

deep = pytest.mark.skipif(not methods.has_deep_extra(), reason="It needs PyTorch.")
PAPER = {"preset": "paper"}


@pytest.fixture(scope="module")
def roofs(tmp_path_factory):
    return scenes(tmp_path_factory.mktemp("roofs"), [["roof"]] * 2)


@pytest.mark.parametrize(
    ("method", "settings", "name"),
    [
        ("dpm", {"parts": 0, "cascade": True}, "cascade"),
        *(
            pytest.param(*case, marks=deep)
            for case in [
                ("ssd", PAPER | {"zoom": 2}, "zoom"),
                ("yolo1", PAPER | {"zoom": 2}, "zoom"),
                ("yolo2", PAPER | {"zoom": 2}, "zoom"),
                ("yolo1", {"zoom": 0.1}, "zoom"),
                ("yolo1", PAPER | {"context": "vit_small_patch14_dinov2.lvd142m"}, "context"),
                ("yolo2", PAPER | {"fine_tune": False}, "fine_tune"),
                ("finder", {"backbone": "none", "fine_tune": False}, "fine_tune"),
                ("udn", {"backbone": "none", "fine_tune": False}, "fine_tune"),
                ("udn", PAPER | {"backbone": "none"}, "backbone"),
            ]
        ),
    ],
)
def test_a_setting_without_effect_is_refused(roofs, method, settings, name):
    with pytest.raises(FindlingError, match=f"setting {name} would have no effect"):
        findling.train(roofs, method, **settings)


@pytest.mark.parametrize("method", ["ssd", "yolo1", "udn"])
@pytest.mark.parametrize("given", [{}, PAPER, {"backbone": "none"}])
def test_a_models_stored_settings_can_be_given_again(method, given):
    parse = methods.find_method(method).parse_settings
    assert not parse(parse(given).as_used()).ignored()


def test_a_checkpoint_that_holds_a_setting_without_effect_resumes(roofs, tmp_path, monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores it.

    def interrupt(doing, done, left):
        if done > 0.6:
            signal.raise_signal(signal.SIGINT)

    options = {"parts": 0, "cascade": True, "checkpoint": tmp_path / "state"}
    with monkeypatch.context() as earlier:
        earlier.setattr(Settings, "refuse_ignored", lambda settings: None)
        with pytest.raises(KeyboardInterrupt):
            findling.train(roofs, "dpm", progress=interrupt, **options)
    assert findling.train(roofs, "dpm", resume=True, **options).classes == ("roof",)


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({"mirror": True, "channels": 0, "misspelt": 1}, "finder"),
        ({"parts": 4}, "dpm"),
        (PAPER | {"parts": 4}, "dpm"),
        ({"smallest": 20, "entries": 100}, "ism"),
    ],
)
def test_auto_leaves_the_default_only_for_the_one_method_that_fits(monkeypatch, settings, method):
    monkeypatch.setattr(methods, "has_deep_extra", lambda: True)
    assert methods.choose_method(settings).method == method


@pytest.mark.parametrize("settings", [PAPER, {"smallest": 20}, {"parts": 4, "steps": 9}])
def test_auto_does_not_choose_between_methods_that_share_a_setting(monkeypatch, settings):
    monkeypatch.setattr(methods, "has_deep_extra", lambda: True)
    with pytest.raises(FindlingError, match=r"is a setting of dpm.* Choose one with --method"):
        methods.choose_method(settings)
