"""Sweeps on a scheduler and workers that are processes of their own."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import dask
import pytest

import feint
from feint import sweep
from feint.sweep.dispatch import ATTEMPTS
from tests.cli import bridge
from tests.sweep.clusters import Cluster, is_alive, runners, wait_for
from tests.sweep.studies import assert_equal_to_single_runs, write_endless_study, write_study


def stored():
    if not Path("study.sqlite").exists():
        return []
    with closing(sqlite3.connect("study.sqlite", timeout=60)) as db:
        has_table = db.execute("SELECT 1 FROM sqlite_master").fetchall()
        return db.execute("SELECT rowid, * FROM results").fetchall() if has_table else []


def test_workers_need_none_of_the_clients_files(cluster, folder, tmp_path_factory):
    declarations = 'const int K; label "late" = fallen & x>=K;'
    Path("fall.props").write_text(declarations + '"late": Pmax=? [ F "late" ];')
    changes = {"constants": "{ N = [3, 4], K = 2 }", "property": [bridge.FALL, "fall.props"]}
    study = sweep.Study(write_study(**changes))
    for file in folder.iterdir():
        file.unlink()
    store = tmp_path_factory.mktemp("elsewhere") / "results.sqlite"

    rows = sweep.run(study, store=store, scheduler=cluster.address).rows

    impacts = [row.result["impact"] for row in rows]
    assert impacts == pytest.approx([bridge.WORST, 1 / 8, 1 - (7 / 8) ** 3, 15 / 64])
    assert [row.job["name"] for row in rows] == [None, "late"] * 2
    assert not any(runners(worker) for worker in cluster.workers)
    assert not list(cluster.folder.rglob("feint-*"))
    sockets = [s for each in (cluster.scheduler, *cluster.workers) for s in each.net_connections()]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def test_no_row_is_lost_or_doubled_when_a_worker_and_then_the_client_die(cluster, cli):
    constants = f"{{ N = {list(range(2, 17))} }}"
    write_study(constants=constants, features=["wind", "x"], epsilon=[0, 1, 2, 3])
    command = [sys.executable, "-m", "feint", "sweep", "study.toml", "--scheduler", cluster.address]
    victim, survivor = cluster.workers
    client = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        # While its runner is stopped, the victim is sure to hold a job.
        (runner,) = wait_for(lambda: runners(victim))
        runner.suspend()
        wait_for(lambda: len(stored()) >= 10)
        cluster.kill(victim)
        runner.resume()
        count = len(stored())
        wait_for(lambda: len(stored()) >= count + 10)
    finally:
        client.kill()
        client.wait()
    before = stored()
    assert 20 <= len(before) < 120

    outcome = cli(f"sweep study.toml --scheduler {cluster.address} --json")

    assert (outcome.code, outcome.json["ran"]) == (0, 120 - len(before))
    assert stored()[: len(before)] == before
    rows = sweep.load("study.sqlite").rows
    assert len(stored()) == len(rows) == len({row.key for row in rows}) == 120
    assert_equal_to_single_runs(rows)
    wait_for(lambda: not is_alive(runner))
    cluster.kill(survivor)  # It still holds the dead client's files.
    for leftover in list(cluster.folder.rglob("feint-*")):
        shutil.rmtree(leftover)


@pytest.mark.parametrize(("dies", "reason"), [("runner", "signal 9"), ("worker", "Its worker")])
def test_a_deadly_job_becomes_a_row_and_the_rest_go_on(running_cluster, folder, dies, reason):
    cluster, deaths = running_cluster, []
    cluster.scale(1)

    def kill(_):
        (worker,) = cluster.workers
        for runner in runners(worker):
            if len(deaths) < ATTEMPTS and runner not in deaths:
                deaths.append(runner)
                if dies == "runner":
                    runner.send_signal(signal.SIGKILL)
                else:
                    cluster.kill(worker)
                    cluster.scale(0)  # Until the scheduler has noticed.
                    cluster.scale(1)

    first, *others = sweep.run(write_endless_study(), scheduler=cluster.address, progress=kill).rows
    assert first.status == "crashed"
    assert f"all {ATTEMPTS} tries" in first.reason and reason in first.reason
    assert len(others) == 2
    assert_equal_to_single_runs(others)
    wait_for(lambda: not any(map(is_alive, deaths)))


def test_a_worker_that_is_told_to_end_does_not_wait_for_its_job(running_cluster, folder):
    running_cluster.scale(1)
    (worker,) = running_cluster.workers

    def retire(_):
        if found := runners(worker):
            worker.terminate()
            wait_for(lambda: not is_alive(worker) and not is_alive(found[0]), 25)
            running_cluster.kill(worker)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep.run(write_endless_study(60), scheduler=running_cluster.address, progress=retire)
    assert stored() == []


@pytest.fixture
def without_feint(tmp_path_factory):
    """A PYTHONPATH under which feint can't be imported, even from an editable install."""
    path = tmp_path_factory.mktemp("without_feint")
    (path / "sitecustomize.py").write_text("import sys; sys.modules['feint'] = None")
    return str(path)


def test_a_worker_without_feint_is_named(running_cluster, folder, without_feint):
    running_cluster.scale(0)
    running_cluster.scale(1, env=os.environ | {"PYTHONPATH": without_feint})
    try:
        with pytest.raises(feint.UsageError, match=r"tcp://127\.0\.0\.1.*Install feint"):
            sweep.run(write_study(), scheduler=running_cluster.address)
    finally:
        running_cluster.scale(0)
    assert stored() == []


def test_a_scheduler_without_feint_is_named(folder, monkeypatch, without_feint):
    monkeypatch.setenv("PYTHONPATH", without_feint)
    with Cluster(folder) as cluster, pytest.raises(feint.UsageError, match="scheduler can't"):
        sweep.run(write_study(), scheduler=cluster.address)


def test_a_lost_scheduler_ends_the_run_and_blames_no_job(folder):
    with Cluster(folder) as cluster, dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
        cluster.scale(1)

        def kill(_):
            if is_alive(cluster.workers[0]) and runners(cluster.workers[0]):
                cluster.kill(cluster.scheduler)

        with pytest.raises(feint.UndecidedError, match="scheduler is gone"):
            sweep.run(write_endless_study(), scheduler=cluster.address, progress=kill)
    assert stored() == []


def test_an_address_with_no_scheduler(cli):
    write_study()
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        unused.bind(("127.0.0.1", 0))
        outcome = cli(f"sweep study.toml --scheduler 127.0.0.1:{unused.getsockname()[1]}")
    assert outcome.code == 2 and "Can't reach the Dask scheduler" in outcome.err
