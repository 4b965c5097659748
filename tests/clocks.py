"""A clock in place of the real one, so that no test depends on the speed of the machine."""

import threading
from importlib import import_module

# Only a test that hangs waits so long. It stands in for every timeout that is not under test.
PATIENCE_SECONDS = 600

# The modules that keep a budget, or pace their messages.
TIMED_MODULES = (
    "findling.cli.learning",
    "findling.cli.progress",
    "findling.runtime.budget",
    "findling.workflow.training.request",
    "findling.workflow.training.train",
    "findling.workflow.training.trial",
)


class FakeClock:
    """Stands in for the module `time`. Each reading takes a `tick`, and nothing else takes time.

    So a budget of a millisecond is too short for anything, and one of a minute is ample.
    """

    def __init__(self, tick=2**-9):
        self.now, self.tick, self._lock = 0.0, tick, threading.Lock()

    def monotonic(self):
        with self._lock:
            self.now += self.tick
            return self.now

    perf_counter = monotonic

    def process_time(self):
        return 0.0

    def install(self, monkeypatch):
        for name in TIMED_MODULES:
            monkeypatch.setattr(import_module(name), "time", self, raising=False)
        monkeypatch.setattr("findling.runtime.budget.compile_seconds", lambda: 0.0)
        return self
