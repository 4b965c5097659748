from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scenes import scene

import findling
from findling.core.detections import Detections
from findling.core.logistic import logistic, logit
from findling.data.dataset import Dataset, Sample
from findling.dpm.context import ContextRescorer
from findling.dpm.context_learning import with_context
from findling.dpm.detector import ClassModel, PartDetector
from findling.training.validation import Validation

STORED = Path(__file__).parents[1] / "stored"
CLASSES = ("fish", "bird", "reef")
BOXES = np.array([[20.0 * n, 0, 20 * n + 10, 10] for n in range(5)])


def validated(telling, pictures=24, seed=0):
    """Fish and birds are hard to tell apart. If `telling`, a reef comes with just the fish."""
    random, samples, predictions = np.random.default_rng(seed), [], {}
    for index in range(pictures):
        real, other = CLASSES[index % 2], CLASSES[1 - index % 2]
        has_reef = real == "fish" if telling else index % 4 < 2
        labels = np.array([real, real, other, other, "reef"])
        true = np.array([True, True, False, False, has_reef])
        margins = np.append(random.normal(size=4) * 0.5, 4 if has_reef else -4)
        if not telling:
            margins[:2] += 3
        predictions[index] = Detections(BOXES, logistic(margins), labels).best_first()
        no = np.zeros(true.sum(), bool)
        samples.append(Sample(Path(f"{index}.png"), 100, 10, BOXES[true], labels[true], no, no))
    return Dataset(tuple(samples), CLASSES), Validation(
        val_indices=frozenset(predictions), predictions=predictions
    )


def blank_detector(classes=CLASSES):
    return PartDetector(tuple(ClassModel(name, None) for name in classes), None, 0.5)


def margin_gap(predictions):
    """By how much fish outscore birds where there are fish, and the reverse."""
    signs = (
        np.select([f.labels == "fish", f.labels == "bird"], [1, -1]) @ logit(f.scores) * (-1) ** i
        for i, f in predictions.items()
    )
    return np.mean(list(signs)) / 2


def test_context_is_learned_where_it_helps_and_holds_on_new_pictures():
    data, validation = validated(telling=True)
    assert abs(margin_gap(validation.predictions)) < 0.3
    detector, validation, *_ = with_context(blank_detector(), data, validation)
    assert margin_gap(validation.predictions) > 1
    unseen = validated(telling=True, seed=1)[1].predictions
    assert margin_gap({i: detector.context.rescore(found) for i, found in unseen.items()}) > 1


@pytest.mark.parametrize(
    ("telling", "pictures", "classes"), [(False, 24, CLASSES), (True, 5, CLASSES), (True, 24, "a")]
)
def test_otherwise_nothing_changes(telling, pictures, classes):
    (data, validation), detector = validated(telling, pictures), blank_detector(classes)
    before = dict(validation.predictions)
    result = with_context(detector, data, validation)
    assert result.detector is detector
    assert result.validation.predictions == before


def test_margins_move_by_the_presence_of_each_class():
    context = ContextRescorer(("a", "b"), 1.0, np.array([[0, 2, 0.25], [9, 0, 0]]))
    found = Detections(BOXES[:3], logistic([4, 1.75, 0]), ["a", "b", "a"])
    np.testing.assert_allclose(logit(context.rescore(found).scores), [4.75, 3.25, 0.75], atol=1e-4)
    assert not len(context.rescore(Detections()))


def test_a_stored_model_keeps_its_context_and_its_threshold_only_filters():
    model = findling.load(STORED / "context-3.findling")
    pixels = np.asarray(scene(["roof", "right"], np.random.default_rng(0))[0])
    whole = model.detector.detect(pixels, 0)
    plain = replace(model.detector, context=None).detect(pixels, 0)
    for name, shift in (("roof", 1.0), ("right", -0.5)):
        with_it, without = (logit(f.scores[f.labels == name][1]) for f in (whole, plain))
        assert with_it - without == pytest.approx(shift, abs=1e-3)
    for threshold in whole.scores[[0, 1, 3, 8]]:
        found = model.detector.detect(pixels, float(threshold))
        np.testing.assert_array_equal(found.scores, whole.at_least(threshold).scores)
