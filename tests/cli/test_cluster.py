"""Everything that takes `--cluster`, on real Dask processes, against the local pool."""

import json
import logging
import socket
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from clips import numbered_clip
from clocks import PATIENCE_SECONDS
from commands import files
from dask_cluster import DaskCluster
from label_files import write
from patches import patch_model, save_picture
from scenes import scenes

import findling
from findling import FindlingError
from findling.cli.main import app
from findling.media.pictures.reader import PictureReader
from findling.runtime.cluster import pool as cluster

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "stored"
QUICK = {"parts": 2, "cache_mb": 0.1}


@pytest.fixture(scope="module")
def shared_dask(tmp_path_factory):
    dask = DaskCluster(tmp_path_factory.mktemp("dask"))
    yield dask
    dask.close()


@pytest.fixture
def dask(shared_dask):
    shared_dask.scale(2)
    return shared_dask


@pytest.fixture(autouse=True)
def patient_client(monkeypatch):
    for limit in ("_SCHEDULER_SECONDS", "_WORKER_SECONDS"):
        monkeypatch.setattr(cluster, limit, PATIENCE_SECONDS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Not the workers' folder, so relative paths mean something else to them."""
    monkeypatch.chdir(tmp_path)
    for number in range(24):
        patch = (1, number, 11, number + 9), (140 + number, 0, 0)
        save_picture(Path(f"in/{number}.png"), patch, size=(13 if number == 12 else 40, 40))


def outputs(folder):
    return {name: Path(folder, name).read_bytes() for name in files(folder)}


def command(line):
    app(line.split(), result_action="return_value", exit_on_error=False)


def test_detect_writes_the_same_files_and_sends_the_model_once(dask, run, monkeypatch):
    numbered_clip(Path("in/5.mp4"), 4)
    write(Path("in/7.jpg"), "not a picture")
    Path("in/8.jpg").symlink_to("gone")
    save_picture(Path("in/9.bmp"), ((5, 5, 30, 30), "red"), size=(200, 200))
    monkeypatch.setattr("findling.workflow.detection.inputs._VAST_PIXELS", 30_000)
    (opened := dask.folder / "opened").write_text("")
    for out, where in [("here", ""), ("there", f"--cluster {dask.address}")]:
        options = f"-o {out}/o.csv --counts {out}/c.csv --draw {out}/drawn --crops {out}/crops"
        with pytest.raises(FindlingError, match="2 of 28 sources failed"):
            run(f"detect model in {options} {where}")
    assert len(outputs("here")) > 50
    assert outputs("there") == outputs("here")
    pids = [int(pid) for pid in opened.read_text().split()]
    assert 0 < len(pids) == len({worker.pid for worker in dask.workers}.intersection(pids))
    assert not dask.shared_objects()


def test_evaluate_gives_the_same_metrics(dask, capsys, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    scenes(Path("roofs"), [["roof"]] * 3, seed=1)
    printed = []
    for where in ("", f"--cluster {dask.address}"):
        command(f"evaluate {STORED}/dpm-2.findling roofs/labels.json --json {where}")
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1]
    assert printed[0]["ap50"] == 1


def test_mining_and_comparing_give_the_same_model(dask, monkeypatch):
    labels = scenes(Path("roofs"), [["roof"]] * 6)
    monkeypatch.setattr("os.environ", {})
    here = findling.compare(labels, ["dpm"], 1e4, **QUICK)
    there = findling.compare(labels, ["dpm"], 1e4, cluster=dask.address, **QUICK)
    untimed = {"train_seconds": 0, "detect_ms": 0}
    assert replace(there.entries[0], **untimed) == replace(here.entries[0], **untimed)
    monkeypatch.setattr("findling.dpm.training.mining.miner.Miner.__call__", None)
    settings = " ".join(f"--set {key}={value}" for key, value in QUICK.items())
    command(f"train {labels} -o mined --method dpm {settings} --cluster {dask.address}")
    for model in (there.winner, findling.load("mined")):
        ours, theirs = here.winner.to_state_dict(), model.to_state_dict()
        assert theirs.header["detector"] == ours.header["detector"]
        np.testing.assert_equal(theirs.arrays, ours.arrays)


def test_the_library_takes_paths_and_arrays_and_hears_warnings(dask, caplog):
    model = patch_model(read=PictureReader(depths=("uint16",)))
    pictures = ["in/3.png", np.full((4, 6, 3), 200, np.uint8), Path("in/1.png")]
    there = list(findling.detect_each(model, pictures, cluster=dask.address))
    assert "but the training pictures held uint16" in caplog.text
    for found in (there, findling.detect_each(model, pictures)):
        np.testing.assert_equal([*map(vars, found)], [vars(model.detect(p)) for p in pictures])
    with pytest.raises(FindlingError, match=r"Cannot read .*gone\.png"):
        list(findling.detect_each(model, ["gone.png"], cluster=dask.address))


@pytest.mark.skipif(
    not Path("/proc/self/cwd").exists(), reason="needs a path of each process's own"
)
def test_a_worker_that_lacks_the_file(dask, run):
    line = f"detect model /proc/self/cwd/in/0.png -o out.csv --cluster {dask.address}"
    with pytest.raises(FindlingError, match=r"worker at tcp.* cannot see /proc.*shared disk"):
        run(line)
    save_picture(dask.folder / "in/0.png")
    with pytest.raises(FindlingError, match="sees another file at"):
        run(line)
    assert not list(Path().glob("out*"))


def test_what_a_killed_run_left_on_the_cluster_is_dropped(dask, run):
    dask.client.register_plugin(cluster.worker.as_plugin(b""), "findling/Client-gone/1")
    run(f"detect model in/0.png --cluster {dask.address}")
    assert not dask.shared_objects()


def test_a_worker_killed_midway_changes_nothing(dask, run):
    (crash_flag := dask.folder / "crash_flag").touch()
    assert run(f"detect model in --cluster {dask.address}") == run("detect model in")
    assert not crash_flag.exists()
    assert [worker.poll() for worker in dask.workers].count(None) == 1


def test_no_workers_at_the_start_or_any_more(shared_dask, run, monkeypatch):
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 0.2)
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.2)
    shared_dask.scale(1)
    (shared_dask.folder / "crash_flag").touch()
    for _ in range(2):
        with pytest.raises(FindlingError, match=r"has no workers.*`dask worker tcp"):
            run(f"detect model in -o out.csv --resume --cluster {shared_dask.address}")
    assert Path("out.csv.unfinished").exists()
    run("detect model in -o out.csv --resume")
    assert Path("out.csv").read_text() == run("detect model in")


def test_a_worker_of_another_version_at_the_start_or_later(shared_dask, run, tmp_path):
    write(Path("old/findling-0.0.1.dist-info/METADATA"), "Name: findling\nVersion: 0.0.1\n")
    refusal = pytest.raises(FindlingError, match=r"worker at tcp.* has Findling 0\.0\.1, and this")
    shared_dask.scale(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cluster.Cluster, "_poll_workers", lambda self: None)
        with cluster.connect(shared_dask.address) as pool:
            shared_dask.add_workers(1, [tmp_path / "old"])
            with refusal:
                list(pool.map(abs, [1]))
    with refusal:
        run(f"detect model in --cluster {shared_dask.address}")
    shared_dask.scale(0)


def test_another_python_is_refused_before_it_gets_any_bytecode(dask, run, monkeypatch):
    monkeypatch.setitem(cluster.worker.VERSIONS, "Python", "3.0")
    monkeypatch.setattr(cluster.Cluster, "_drop_orphans", None)
    with pytest.raises(FindlingError, match=r"at tcp.* has Python 3\.\d+, and this is 3\.0\."):
        run(f"detect model in --cluster {dask.address}")


def test_a_scheduler_lost_midway(tmp_path, caplog, capfd):
    def pictures():
        yield from Path("in").iterdir()
        dask.scheduler.kill()
        dask.scheduler.wait()
        yield from Path("in").iterdir()

    with closing(DaskCluster(tmp_path)) as dask:
        dask.scale(1)
        dask.client.close()  # Or it would complain too.
        with pytest.raises(FindlingError, match=r"connection to the cluster at tcp.* broke"):
            list(findling.detect_each(patch_model(), pictures(), cluster=dask.address))
    # Where Dask's log goes depends on whether it was imported before there were handlers.
    assert (caplog.text, capfd.readouterr().err) == ("", "")


def test_only_the_clients_own_thread_is_silenced(dask, caplog):
    tornado = logging.getLogger("tornado.application")

    async def notice():
        tornado.error("The scheduler is gone.")

    with pytest.MonkeyPatch.context() as patch, cluster.connect(dask.address) as pool:
        patch.setattr(tornado, "propagate", False)
        patch.setattr(tornado, "handlers", [caplog.handler])
        pool._client.sync(notice)
        tornado.error("The user's own server has a fault.")
    assert caplog.messages == ["The user's own server has a fault."]


@pytest.mark.parametrize("line", ["detect model in", "compare l.json", "train l.json -o m"])
def test_an_unreachable_scheduler(run, monkeypatch, line):
    monkeypatch.setattr(cluster, "_SCHEDULER_SECONDS", 0.2)
    scenes(Path(), [["roof"]]).rename("l.json")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
    with pytest.raises(FindlingError, match=f"No Dask scheduler answers at {address}"):
        run(f"{line} --cluster {address}")


def test_a_port_that_is_not_the_schedulers(dask, run, monkeypatch):
    with pytest.raises(FindlingError, match="a worker answers there"):
        run(f"detect model in --cluster {min(dask.client.nthreads())}")
    with pytest.raises(FindlingError, match=r"configuration does not suit tls.*TLS"):
        run(f"detect model in --cluster {dask.address.replace('tcp', 'tls')}")
    monkeypatch.setattr(cluster, "_SCHEDULER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        with pytest.raises(FindlingError, match="No Dask scheduler answers"):
            run(f"detect model in --cluster 127.0.0.1:{port}")


def test_an_address_without_a_port_and_a_missing_extra(run, monkeypatch):
    with pytest.raises(FindlingError, match="needs a host and a port"):
        run("detect model in --cluster 8786")
    monkeypatch.setattr("findling.runtime.pool.find_spec", lambda name: None)
    with pytest.raises(FindlingError, match="A cluster needs Dask"):
        run("detect model in --cluster 8786")
