"""Deciding on a real Dask cluster of worker processes on loopback."""

import os
import signal
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from simulated import LOAN_COSTS, loan_fit, loans

import bayespp as bp
from bayespp.cli import main

LOSS = bp.CostMatrix(LOAN_COSTS)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"rule": bp.Minimax()},
        {"rule": bp.Capacity({"approve": 0.2}), "class_priors": "estimate"},
    ],
)
def test_a_dask_frame_gets_the_local_decisions(client, settings):
    policy, rows = bp.Policy(loan_fit(), LOSS, **settings), loans(1000, seed=1)
    decisions = policy.decide(dd.from_pandas(rows, npartitions=5))
    assert isinstance(decisions, dd.DataFrame)
    pd.testing.assert_frame_equal(
        decisions.compute(), policy.decide(rows), check_dtype=False, rtol=1e-9
    )


def test_the_command_takes_a_folder_and_a_scheduler(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bp.Policy(loan_fit(), LOSS, bp.Capacity({"approve": 100})).save("policy.nc")
    Path("rows").mkdir()
    for part in range(12):
        loans(100, seed=part + 1).to_parquet(f"rows/{part}.parquet")
    assert main(["decide", "policy.nc", "rows", "--out", "here.csv"]) == 0
    assert (
        main(
            [
                "decide",
                "policy.nc",
                "rows",
                "--out",
                "there.csv",
                "--scheduler",
                client.scheduler.address,
            ]
        )
        == 0
    )
    assert Path("there.csv").read_text() == Path("here.csv").read_text()
    assert (pd.read_csv("there.csv").action == "approve").sum() == 100


def test_a_worker_killed_midway_changes_nothing(client, tmp_path):
    policy, rows, marker = bp.Policy(loan_fit(), LOSS), loans(2000, seed=1), tmp_path / "killed"

    def die_once(part):
        if len(part) and part.index[0] == 1000 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    decisions = policy.decide(dd.from_pandas(rows, npartitions=10))
    found = decisions.map_partitions(die_once, meta=decisions._meta).compute()
    assert marker.exists()
    pd.testing.assert_frame_equal(found, policy.decide(rows), check_dtype=False, check_exact=True)
