"""The one pipeline under `findling detect`, `detect_each` and `evaluate`."""

from collections.abc import Callable, Generator, Iterable
from itertools import groupby

from findling.runtime.pool import Pool
from findling.workflow.detection.inputs import IN_MEMORY, InputFrame
from findling.workflow.detection.worker import DetectTask, DetectWorker, FrameResult


def detect_frames(
    worker: DetectWorker,
    frames: Iterable[InputFrame],
    pool: Pool,
    probes: int = 0,
    on_result: Callable[[InputFrame, FrameResult], None] | None = None,
) -> Generator[tuple[InputFrame, FrameResult], None, None]:
    """Each frame with its result, in order, with only a few in memory at a time.

    Args:
        probes: in how many of the first frames to look for the best score below the threshold.
        on_result: is called on this machine's threads, in any order, as for saving pictures.
    """

    def task(numbered: tuple[int, InputFrame]) -> DetectTask:
        """All that a cluster's worker is sent. It need not see the video file."""
        number, item = numbered
        name = f"Picture {number + 1}" if item.source == IN_MEMORY else str(item.source.path)
        return item.picture, name, item.rescale, number < probes

    def finish(
        numbered: tuple[int, InputFrame], result: FrameResult
    ) -> tuple[InputFrame, FrameResult]:
        _, item = numbered
        error = item.error or result.error
        result = result._replace(source=item.source, frame=item.frame, error=error)
        if on_result:
            on_result(item, result)
        return item, result

    pool.share(worker)
    for alone, run in groupby(enumerate(frames), lambda numbered: _goes_alone(numbered[1])):
        yield from pool.relay(run, task, worker, finish, alone)


def _goes_alone(item: InputFrame) -> bool:
    """A vast picture gets a whole machine for its tiles, and a camera's frame must not queue."""
    return item.is_vast or bool(item.footage and item.footage.is_live)
