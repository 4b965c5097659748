"""Being told to stop: Ctrl-C, SIGTERM (`docker stop`, Slurm, `timeout`) or a closed terminal."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

_TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def treat_termination_as_ctrl_c() -> None:
    """Make SIGTERM and SIGHUP raise like Ctrl-C, unless they are ignored, as under `nohup`."""
    for number in filter(_is_unhandled, _TERMINATIONS):
        signal.signal(number, _interrupt)


@contextmanager
def catching_stop(note: Callable[[], None]) -> Iterator[None]:
    """A signal to stop only calls `note`. After that, Ctrl-C raises as usual.

    Signals that the calling program ignores or handles itself are left to it.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [*filter(_is_unhandled, [signal.SIGINT, *_TERMINATIONS])] if in_main_thread else []
    stopping = False

    def handle(*_: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            note()
            if signal.SIGINT in before:
                signal.signal(signal.SIGINT, before[signal.SIGINT])
            log.info("Stopping. Press Ctrl-C again to quit at once.")

    before = {number: signal.getsignal(number) for number in numbers}
    try:
        for number in numbers:
            signal.signal(number, handle)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if stopping and handler is _interrupt else handler)


def _interrupt(*_: object) -> None:
    """Raise, but only once: `timeout` and a closing terminal signal twice, during clean-up."""
    for number in _TERMINATIONS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _is_unhandled(number: int) -> bool:
    return signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler, _interrupt)
