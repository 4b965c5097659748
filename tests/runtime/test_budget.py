import pytest

from findling.runtime.budget import Budget, Stopwatch
from findling.runtime.progress import Progress


def test_time_while_the_clock_is_paused_is_not_spent(clock):
    budget = Budget(10, clock=Stopwatch(started=-1))
    with budget.clock.paused():
        clock.now += 100
        with budget.clock.paused():
            clock.now += 100
        assert not budget.is_spent()
    clock.now += 2
    assert budget.elapsed() == pytest.approx(3)


def test_only_stopping_records_a_cut_and_a_stage_passes_it_on(clock):
    whole = Budget(10)
    stage = whole.for_stage(0.3)
    clock.now = 4
    assert (stage.is_spent(), whole.is_spent(), whole.cut_short) == (True, False, False)
    assert stage.stop_if_spent()
    assert whole.cut_short


def test_an_interruption_is_no_cut():
    budget = Budget()
    budget.progress.interrupt()
    assert (budget.stop_if_spent(), budget.cut_short) == (True, False)


def test_progress_follows_the_pace_or_else_the_budget(clock):
    reports = []
    stopwatch = Stopwatch()
    budget = Budget(
        20, Progress(lambda _, *rest: reports.append(rest), stopwatch.elapsed), stopwatch
    )
    for clock.now, done in ((0, 0), (1, 0.25), (15, 0.5)):
        budget.report("Training", done)
    assert reports == [pytest.approx(report) for report in ((0, 20), (0.25, 3), (0.75, 5))]


def test_a_reserve_ends_the_work_early(clock):
    budget = Budget(10)
    clock.now = 7
    assert (budget.stop_if_spent(reserve=2), budget.cut_short) == (False, False)
    assert (budget.stop_if_spent(reserve=3), budget.cut_short) == (True, True)


def test_a_stage_gets_its_fraction_of_the_time_that_is_left(clock):
    whole = Budget(10)
    clock.now = 2
    assert whole.for_stage(0.25).seconds_left() == 2


def test_only_compiling_since_the_start_is_left_out(clock, monkeypatch):
    monkeypatch.setattr("findling.runtime.budget.compile_seconds", lambda: compiling)
    compiling = 100
    stopwatch = Stopwatch()
    clock.now, compiling = 30, 120
    assert stopwatch.elapsed() == 10


def test_an_early_stop_speaks_of_one_method_since_compare_may_have_other_models(caplog):
    budget = Budget()
    budget.progress.interrupt()
    assert isinstance(budget.too_short(), KeyboardInterrupt)
    assert caplog.messages == ["Stopped before this method had a model."]
