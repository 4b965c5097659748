"""A budget that counts reports of progress, so that no test depends on the machine's speed."""

from findling.runtime.budget import Budget
from findling.runtime.progress import Progress


class ReportClock:
    """Each report of progress takes a second."""

    def __init__(self):
        self.reports = 0

    def tick(self, *_):
        self.reports += 1

    def elapsed(self):
        return float(self.reports)


def ticking_budget(seconds):
    clock = ReportClock()
    return Budget(seconds, Progress(clock.tick), clock)
