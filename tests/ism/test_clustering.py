import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, pdist

from findling.ism.clustering import average_link
from findling.ism.neighbours import Neighbours


def clumps(count, length, seed):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(1 + count // 40, length))
    spreads = random.uniform(0.05, 1, (count, 1))
    points = random.choice(centres, count) + spreads * random.normal(size=(count, length))
    return points.astype(np.float32)


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@given(st.integers(1, 70), st.integers(0, 300), st.integers(1, 40), st.integers(1, 9))
def test_neighbours_are_the_nearest(points, queries, length, count):
    among, asked = clumps(points, length, 0), clumps(queries, length, 1)
    handicaps = np.random.default_rng(2).random(points)
    found, distances = Neighbours.among(among, handicaps).nearest(asked, count)
    true = cdist(asked, among, "sqeuclidean") + handicaps
    assert distances[:, :points] == pytest.approx(np.sort(true)[:, :count], abs=1e-3)
    assert np.take_along_axis(true, found[:, :points], 1) == pytest.approx(
        distances[:, :points], abs=1e-3
    )
    assert np.isinf(distances[:, points:]).all()


@given(st.integers(2, 300), st.sampled_from([1, 2, 8, 128]), st.integers(0, 99))
def test_the_merges_are_scipys(count, length, seed):
    points = clumps(count, length, seed) + 50
    tree, oracle = average_link(points), linkage(pdist(points, "sqeuclidean"), "average")
    assert tree.heights == pytest.approx(oracle[:, 2], rel=1e-6, abs=1e-5)
    for height in np.quantile(oracle[:, 2], [0.7, 0.95]) * (1 + 1e-6):
        assert same_partition(tree.cut(height), fcluster(oracle, height, "distance"))


def test_copies_weigh_as_much_as_in_scipy():
    points = np.random.default_rng(0).choice(clumps(30, 4, 0), 600)
    oracle = linkage(pdist(points, "sqeuclidean"), "average")
    assert average_link(points).heights == pytest.approx(oracle[:, 2])


def test_ties_and_lone_points():
    tree = average_link(np.eye(80, dtype=np.float32))
    assert tree.heights == pytest.approx([2] * 79)
    assert (len(set(tree.cut(1.9))), len(set(tree.cut(2.1)))) == (80, 1)
    assert average_link(np.ones((1, 3), np.float32)).cut(1).tolist() == [0]
    assert average_link(np.ones((5, 3), np.float32)).cut(0).tolist() == [0] * 5


def test_there_is_no_matrix_of_distances():
    points = clumps(5000, 8, 0)
    average_link(points[:50])
    tracemalloc.start()
    average_link(points)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1500 * len(points)
