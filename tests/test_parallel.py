"""A real scheduler and two worker processes on loopback give the local result, even when one is killed."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest

from cytorule import parallel, watching

distributed = pytest.importorskip("distributed")


@contextmanager
def dask(*words, cwd):
    command = [sys.executable, "-m", "dask", *map(str, words), "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=cwd, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    contact = folder / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(dask("scheduler", "--port", 0, "--scheduler-file", contact, cwd=folder))
        options = ["--scheduler-file", contact, "--nthreads", 1, "--no-nanny", "--name"]
        workers = {name: stack.enter_context(dask("worker", *options, name, cwd=folder)) for name in "ab"}
        deadline = time.monotonic() + 120
        while not (contact.exists() and contact.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.1)
        address = json.loads(contact.read_text())["address"]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield address, client, workers


def results(cli, words, out, *extra):
    """Return every file that a command writes, except workbooks, which record when they were made."""
    out.mkdir()
    target = (
        ["--out", out / "features.csv"]
        if words.startswith("patients features")
        else ["--out", out, "--no-report"]
    )
    cli(*words.split(), *target, *extra)
    return {path.name: path.read_bytes() for path in out.iterdir() if path.suffix != ".xlsx"}


@pytest.mark.parametrize(
    "words",
    [
        "patients features patients/new.csv",
        "patients fit patients/train.csv --positive aml --permutations 19",
        "patients predict classifier/model.json patients/new.csv",
        "patients calibrate classifier/model.json patients/new.csv",
        "patients study patients/train.csv --positive aml --features mean --draws 3 --shares 0.5",
        "cells apply rule/model.json cells/mixed.fcs cells/tumour.fcs --kept-only",
        "cells stability --class m=cells/marrow.fcs --class t=cells/tumour.fcs --keep m --replicates 4",
        "populations fit --data populations/gated1.fcs populations/gated2.fcs --gates populations/gates.xml",
        "populations apply gating/model.json populations/new1.fcs populations/new2.fcs",
    ],
)
def test_cluster_gives_the_local_result(cluster, demo, cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(demo.folder)
    local = results(cli, words, tmp_path / "local")
    assert local
    assert results(cli, words, tmp_path / "cluster", "--scheduler", cluster[0]) == local


def test_a_worker_killed_mid_run_changes_nothing(cluster, demo, cli, tmp_path, monkeypatch):
    address, client, workers = cluster
    monkeypatch.chdir(demo.folder)
    for n in range(24):
        (tmp_path / f"{n}.fcs").hardlink_to("cells/mixed.fcs")
    words = "cells apply rule/model.json " + " ".join(str(tmp_path / f"{n}.fcs") for n in range(24))
    out, written_at_kill = tmp_path / "cluster", []

    def written():
        # Each is made empty at the start.
        return sum(draft.stat().st_size > 0 for draft in out.glob(".*.part"))

    def kill_once_files_appear():
        deadline = time.monotonic() + 120
        while written() < 3 and time.monotonic() < deadline:
            time.sleep(0.002)
        workers["a"].kill()
        written_at_kill.append(written())

    killer = threading.Thread(target=kill_once_files_appear)
    killer.start()
    on_cluster = results(cli, words, out, "--scheduler", address)
    killer.join()
    assert 3 <= written_at_kill[0] < 24
    assert len(client.nthreads()) == 1
    assert on_cluster == results(cli, words, tmp_path / "local")


def test_the_command_line_holds_the_readers_of_tables_to_its_threads(monkeypatch):
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CYTORULE_THREADS", "7")
    program = (
        "from cytorule.cli import process; process.prepare(); import polars, pyarrow; "
        "print(polars.thread_pool_size(), pyarrow.cpu_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["7", "7"]


def test_parallel_runs_keep_their_order_and_do_not_nest(monkeypatch):
    monkeypatch.setenv("CYTORULE_THREADS", "3")
    assert parallel.run(lambda i: (i, parallel.threads()), range(40)) == [(i, 1) for i in range(40)]


def test_thousands_of_items_keep_their_order_and_are_each_announced(monkeypatch):
    monkeypatch.setenv("CYTORULE_THREADS", "2")
    seen = []
    with watching(seen.append):
        assert parallel.run(str, range(1001), label="Counting") == [str(number) for number in range(1001)]
    assert [progress.done for progress in seen] == list(range(1002))


def test_one_thread_keeps_work_on_the_callers_thread_only_where_it_is_wanted(monkeypatch):
    monkeypatch.setenv("CYTORULE_THREADS", "2")
    for wanted in (True, False):
        with parallel.one_thread(wanted):
            used = set(parallel.run(lambda _: threading.get_ident(), range(4)))
        assert (used == {threading.get_ident()}) == wanted


def test_a_few_items_share_the_cores_unless_some_cores_are_kept_free(monkeypatch):
    def threads_used(setting):
        monkeypatch.setenv("CYTORULE_THREADS", setting)
        return len(set(parallel.run(lambda _: time.sleep(0.05) or threading.get_ident(), range(5))))

    monkeypatch.setattr(parallel, "_cores", lambda: 4)
    assert (threads_used("4"), threads_used("3")) == (5, 3)
