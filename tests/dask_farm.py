"""A Dask scheduler and its workers, as real processes on loopback. Workers preload this file."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Farm:
    """Each worker runs in `folder`, where it notes the models that it opens."""

    def __init__(self, folder):
        from distributed import Client

        self.folder, self.workers = folder, []
        card = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(card))
        self._wait(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        self.address = json.loads(card.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def staff(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) > count:
            _end(self.workers.pop())
        self.hire(count - len(self.workers))

    def hire(self, count, first_on_path=()):
        options = "--no-nanny", "--nthreads", "1", "--preload", "dask_farm"
        for _ in range(count):
            self.workers.append(self._start("worker", self.address, *options, path=first_on_path))
        self._wait(lambda: len(self.client.nthreads()) == len(self.workers))

    def parcels(self):
        names = self.client.run_on_scheduler(
            lambda dask_scheduler: [*dask_scheduler.worker_plugins]
        )
        return [name for name in names if name.startswith("findling")]

    def close(self):
        self.client.close()
        for process in [*self.workers, self.scheduler]:
            _end(process)

    def _start(self, *words, path=()):
        places = [*map(str, path), str(HERE), *filter(None, [os.environ.get("PYTHONPATH")])]
        own = {"PYTHONPATH": os.pathsep.join(places), "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", "dask", *words, *_LOOPBACK]
            return subprocess.Popen(command, cwd=self.folder, env=os.environ | own, stderr=log)

    def _wait(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.1)


def _end(process):
    process.kill()
    process.wait()


def dask_setup(worker):
    from findling.workflow import methods

    methods._CORE["patches"] = "dask_farm"


def restore(contents):
    """A detector of patches. On a picture that is 13 wide, it kills a worker if `doom` exists."""
    from patches import PatchDetector

    class Mortal(PatchDetector):
        def detect(self, picture, threshold):
            if picture.shape[1] == 13 and Path("doom").exists():
                Path("doom").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().detect(picture, threshold)

    with Path("opened").open("a") as file:
        print(os.getpid(), file=file)
    return Mortal(**contents.header)
