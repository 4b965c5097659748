"""One model in several threads, and in another process."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scenes import scene

import findling
from findling.workflow.detection.worker import DetectWorker

STORED = sorted((Path(__file__).parents[1] / "stored").glob("*.findling"))
THREADS = 4


@pytest.fixture
def hasty_switching():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.usefixtures("hasty_switching")
@pytest.mark.parametrize("path", [*STORED, "person"], ids=lambda path: Path(path).stem)
def test_threads_and_copies_find_what_one_thread_does(path):
    random = np.random.default_rng(0)
    pictures = [scene(["roof"], random, stretch=1 + n / 8)[0] for n in range(THREADS)]

    def search(model, picture):
        return [vars(model.detect(picture, threshold)) for threshold in (None, 0)]

    alone = findling.load(path)
    expected = [search(alone, picture) for picture in pictures]
    assert any(len(whole["scores"]) for _, whole in expected)
    shared, gate = pickle.loads(pickle.dumps(alone)), threading.Barrier(THREADS)

    def rush(picture):
        gate.wait()  # So that they also meet where the model prepares itself.
        return search(shared, picture)

    with ThreadPoolExecutor(THREADS) as pool:
        np.testing.assert_equal(list(pool.map(rush, pictures * 2)), expected * 2)


@pytest.mark.parametrize("probes", [False, True])
def test_objects_do_not_depend_on_a_look_below_the_threshold(probes):
    class Pruning:
        """It misses the object, unless it is asked for low scores too."""

        detector, calibration = findling.load("person", cascade=True).detector, True
        read = staticmethod(np.asarray)

        def search(self, pixels, threshold, rescale):
            return findling.Detections([[0, 0, 1, 1]], [0.6], ["a"])[: threshold < 0.5]

    result = DetectWorker(Pruning(), 0.5)((np.zeros((2, 2, 3)), "picture", None, probes))
    assert (len(result.found), result.best_score) == (0, pytest.approx(0.6 * probes))
