from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from findling import Detections
from findling.core.boxes import iou
from findling.data.dataset import Sample
from findling.metrics.intervals import proportion_interval, rate_interval
from findling.metrics.match_table import MatchTable


def pictures(seed):
    random = np.random.default_rng(seed)

    def boxes(count):
        corner = random.uniform(0, 30, (count, 2))
        return np.hstack([corner, corner + random.uniform(15, 25, (count, 2))])

    for index in range(4):
        true = boxes(random.integers(index == 0, 6))
        plain, labels = np.zeros(len(true), bool), random.choice(["a", "b"], len(true))
        found = np.vstack([true + random.normal(0, 2, true.shape), boxes(random.integers(6))])
        names = [*labels, *random.choice(["a", "b"], len(found) - len(true))]
        found = Detections(found, random.integers(1, 9, len(found)) / 8, names).best_first()
        yield found, Sample(Path(), 60, 60, true, labels, plain, plain)


def slow_figures(pictures, threshold):
    hits = found = objects = miscounts = 0
    for detections, sample in pictures:
        passed, free = detections.at_least(threshold), np.ones(len(sample.boxes), bool)
        for box, label in zip(passed.boxes, passed.labels, strict=True):
            overlaps = iou(box[None], sample.boxes)[0] * free * (sample.labels == label)
            if overlaps.max(initial=0) >= 0.5:
                free[overlaps.argmax()] = False
        counts, true = Counter(passed.labels), Counter(sample.labels)
        miscounts += sum(abs(counts[name] - true[name]) for name in "ab")
        hits, found, objects = hits + (~free).sum(), found + len(passed), objects + len(free)
    precision = hits / found if found else None
    return precision, hits / objects, 2 * hits / (found + objects), miscounts / objects


@given(st.integers(0, 999))
def test_a_match_table_agrees_with_counting_by_hand(seed):
    scenes = list(pictures(seed))
    match_table = MatchTable.join([MatchTable.of(found, sample, "ab") for found, sample in scenes])
    by_hand = {step / 8: slow_figures(scenes, step / 8) for step in range(1, 10)}
    for threshold, figures in by_hand.items():
        at = match_table.at(threshold)
        assert (at.precision, at.recall, at.f1, at.count_error) == pytest.approx(figures)
    best, threshold = match_table.peak
    assert best == pytest.approx(max(figures[2] for figures in by_hand.values()))
    assert best == pytest.approx(by_hand[threshold][2])


def test_excused_detections_and_undeclared_classes_count_for_nothing():
    boxes = np.array([[0.0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 90, 50]])
    marks = np.eye(3, dtype=bool)
    sample = Sample(Path(), 99, 99, boxes, np.full(3, "a"), marks[1], marks[2])
    found = Detections([*boxes[:2], [45, 5, 50, 9], *boxes[:2]], [0.9] * 5, list("aaabc"))
    at = MatchTable.of(found, sample, "ab").at(0.5)
    assert (at.precision, at.recall, at.count_error) == (0.5, 1, 1)


@pytest.mark.parametrize("count", [1, 6, 30])
@pytest.mark.parametrize(
    ("objects", "share", "correlation"),
    [(1, 0.6, 0.01), (3, 0.9, 0.3), (15, 0.7, 0.15), (99, 0.8, 0.1)],
)
def test_the_intervals_cover_other_pictures(count, objects, share, correlation):
    random, weight = np.random.default_rng(0), 1 / correlation - 1
    shape = 300, count + 50
    wholes = 1 + random.poisson(objects - 1, shape)
    parts = random.binomial(wholes, random.beta(share * weight, (1 - share) * weight, shape))
    events = random.poisson(2 * (wholes - parts))
    for interval, tops, most in ((proportion_interval, parts, 2.5), (rate_interval, events, 12)):
        ranges = [interval(t[:count], w[:count], 0.9) for t, w in zip(tops, wholes, strict=True)]
        low, high = np.transpose(ranges)
        others = tops[:, count:].sum(axis=1) / wholes[:, count:].sum(axis=1)
        assert np.mean((low <= others) & (others <= high)) > 0.8
        assert np.mean(high - low) < most / np.sqrt(count + 3)
