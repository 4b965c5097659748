import time

import pytest

from findling.runtime.budget import Budget, Stopwatch
from findling.runtime.progress import Progress


@pytest.fixture
def now(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def test_time_while_the_clock_is_paused_is_not_spent(now):
    budget = Budget(10, clock=Stopwatch(started=-1))
    with budget.clock.paused():
        now[0] += 100
        with budget.clock.paused():
            now[0] += 100
        assert not budget.is_spent()
    now[0] += 2
    assert budget.elapsed() == pytest.approx(3)


def test_only_stopping_records_a_cut_and_a_stage_passes_it_on(now):
    whole = Budget(10)
    stage = whole.for_stage(0.3)
    now[0] = 4
    assert (stage.is_spent(), whole.is_spent(), whole.cut_short) == (True, False, False)
    assert stage.stop_if_spent()
    assert whole.cut_short


def test_an_interruption_is_no_cut():
    budget = Budget()
    budget.progress.interrupt()
    assert (budget.stop_if_spent(), budget.cut_short) == (True, False)


def test_progress_follows_the_pace_or_else_the_budget(now):
    reports = []
    clock = Stopwatch()
    budget = Budget(20, Progress(lambda _, *rest: reports.append(rest), clock.elapsed), clock)
    for now[0], done in ((0, 0), (1, 0.25), (15, 0.5)):
        budget.report("Training", done)
    assert reports == [pytest.approx(report) for report in ((0, 20), (0.25, 3), (0.75, 5))]
