"""A Dask scheduler and its workers, as real processes on loopback. Workers preload this file."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from clocks import PATIENCE_SECONDS

HERE = Path(__file__).parent
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    """Each worker runs in `folder`, where it notes the models that it opens."""

    def __init__(self, folder):
        from distributed import Client

        self.folder, self.workers = folder, []
        scheduler_file = folder / "scheduler.json"
        self.scheduler = self._start(
            "scheduler", "--port", "0", "--scheduler-file", str(scheduler_file)
        )
        self._wait(
            lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}")
        )
        self.address = json.loads(scheduler_file.read_text())["address"]
        self.client = Client(self.address, timeout=PATIENCE_SECONDS, set_as_default=False)

    def scale(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) > count:
            _end(self.workers.pop())
        self.add_workers(count - len(self.workers))

    def add_workers(self, count, first_on_path=()):
        options = "--no-nanny", "--nthreads", "1", "--preload", "dask_cluster"
        for _ in range(count):
            self.workers.append(self._start("worker", self.address, *options, path=first_on_path))
        # By process, since the scheduler may still count a worker that was just killed.
        self._wait(lambda: self._running_pids() == {worker.pid for worker in self.workers})

    def shared_objects(self):
        names = self.client.run_on_scheduler(
            lambda dask_scheduler: [*dask_scheduler.worker_plugins]
        )
        return [name for name in names if name.startswith("findling")]

    def close(self):
        self.client.close()
        for process in [*self.workers, self.scheduler]:
            _end(process)

    def _running_pids(self):
        return self.client.run_on_scheduler(
            lambda dask_scheduler: {worker.pid for worker in dask_scheduler.running}
        )

    def _start(self, *words, path=()):
        places = [*map(str, path), str(HERE), *filter(None, [os.environ.get("PYTHONPATH")])]
        own = {"PYTHONPATH": os.pathsep.join(places), "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", "dask", *words, *_LOOPBACK]
            return subprocess.Popen(command, cwd=self.folder, env=os.environ | own, stderr=log)

    def _wait(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.1)


def _end(process):
    process.kill()
    process.wait()


def dask_setup(worker):
    from findling.workflow import methods

    methods._CORE["patches"] = "dask_cluster"


def restore(contents):
    """A detector of patches. If `crash_flag` exists, a picture 13 wide kills the worker."""
    from patches import PatchDetector

    class CrashingDetector(PatchDetector):
        def detect(self, picture, threshold):
            if picture.shape[1] == 13 and Path("crash_flag").exists():
                Path("crash_flag").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().detect(picture, threshold)

    with Path("opened").open("a") as file:
        print(os.getpid(), file=file)
    return CrashingDetector(**contents.header)
