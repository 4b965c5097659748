import threading
from itertools import count, islice

import pytest

from findling import FindlingError
from findling.runtime.parallel.threads import parallel_map, thread_count


def test_results_come_in_order_and_the_source_is_read_lazily(monkeypatch):
    monkeypatch.setenv("FINDLING_THREADS", "3")
    source = count()
    assert list(islice(parallel_map(lambda n: n * n, source), 20)) == [n * n for n in range(20)]
    assert next(source) < 30


def test_nested_maps_do_not_deadlock(monkeypatch):
    monkeypatch.setenv("FINDLING_THREADS", "2")
    sums = parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(6))
    assert list(sums) == [0, 0, 1, 3, 6, 10]


def test_a_lone_item_leaves_the_pool_to_its_own_loops(monkeypatch):
    monkeypatch.setenv("FINDLING_THREADS", "2")
    [thread] = parallel_map(lambda _: threading.current_thread(), [0])
    assert thread is threading.current_thread()


def test_a_bad_thread_count_is_named(monkeypatch):
    monkeypatch.setenv("FINDLING_THREADS", "many")
    with pytest.raises(FindlingError, match="'many'"):
        thread_count()
