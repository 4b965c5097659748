import numpy as np
import pytest
from simulated import evaluated, simulate, spoil

from findling.workflow.evaluation.label_mistakes import likely_label_mistakes

WEAK = {"skill": lambda size: 1, "clutter": -1}


def listed_and_right(kind, **model):
    """Over five samples of 40 pictures, 20 of which have a mistake."""
    listed, planted = [], {}
    for seed in range(5):
        samples, detections = simulate(40, seed=seed, **model)
        spoilt = dict(spoil(sample, kind) for sample in samples[:20])
        listed += likely_label_mistakes(evaluated([*spoilt, *samples[20:]], detections))
        planted |= spoilt
    return listed, sum(np.allclose(one.box.edges, planted.get(one.sample, 0)) for one in listed)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("dropped", "nothing"), ("wrong class", "class"), ("shifted", "fit"), ("stray", "nothing")],
)
def test_a_strong_model_lists_many_mistakes_and_little_else(kind, cause):
    listed, right = listed_and_right(kind)
    assert right >= max(40, 0.9 * len(listed))
    assert {one.cause for one in listed} == {cause}


def test_a_weak_model_lists_fewer_and_most_are_right():
    listed, right = listed_and_right("dropped", **WEAK)
    assert len(listed) / 2 <= right < listed_and_right("dropped")[1]


@pytest.mark.parametrize("pictures", [3, 40])
@pytest.mark.parametrize("model", [{}, WEAK, {"skill": lambda size: -2}])
def test_right_labels_give_a_nearly_empty_list(model, pictures):
    results = [evaluated(*simulate(pictures, seed=seed, **model)) for seed in range(3)]
    assert sum(len(likely_label_mistakes(result)) for result in results) <= 2


def test_a_class_that_the_model_has_not_learned_is_not_judged():
    samples, detections = simulate(20)
    all_red = [found.replace(labels=["red"] * len(found)) for found in detections]
    assert likely_label_mistakes(evaluated(samples, all_red)) == []


def test_objects_too_small_to_be_seen_are_not_stray_labels():
    pictures = simulate(20, sizes=(10, 60), skill=lambda size: 5 if size > 13 else -9)
    assert (result := evaluated(*pictures)).recall < 0.97
    assert likely_label_mistakes(result) == []
