import csv
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import optuna
import pytest

import dpdgen
from dpdgen.captures.simulated import simulated_pair
from dpdgen.signals.waveforms import qam

OPTIONS = {"learning": "indirect", "memory": 8, "order": 3, "max_flops": 120}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    for name, recording in zip(("in", "out"), simulated_pair(waveform=qam(8192)), strict=True):
        np.save(folder / name, recording.samples)
    return {"pa_in": folder / "in.npy", "pa_out": folder / "out.npy", "sample_rate": 1.28e9}


@pytest.fixture
def postgres():
    """The URL of a server of our own on loopback."""
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).resolve().parent
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        shutil.chown(folder, owner.get("user", os.geteuid()))

        def run(program, *arguments):
            subprocess.run([programs / program, "-D", "db", *arguments], cwd=folder, check=True, **owner)

        run("initdb", "--auth=trust", "--username=dpdgen", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "--wait", "start")
        yield f"postgresql://dpdgen@127.0.0.1:{port}/postgres"
        run("pg_ctl", "-m", "immediate", "stop")


def worker(data, **options):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in (data | OPTIONS | options).items()]
    return subprocess.Popen([sys.executable, "-m", "dpdgen", "search", "--json", *flags], stdout=subprocess.PIPE)


def finished_trials(database):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as link:
        return link.execute("select trial_id, value_json from trial_user_attributes where key = 'ops'").fetchall()
    return []


def test_a_killed_search_resumes_and_gives_true_fronts(data, tmp_path):
    killed = worker(data, out=tmp_path, families="mp,pnn", trials=1000)
    while len(before := finished_trials(tmp_path / "study.db")) < 4:
        assert killed.poll() is None
        time.sleep(0.02)
    killed.kill()
    killed.communicate()

    capture, trials = dpdgen.load_capture(**data), len(finished_trials(tmp_path / "study.db")) + 4
    fronts = dpdgen.search(capture, tmp_path, trials=trials, families=["mp", "pnn", "best"], **OPTIONS)
    assert fronts.trials == trials and set(before) < set(finished_trials(tmp_path / "study.db"))
    rows = list(csv.DictReader((tmp_path / "pareto.csv").read_text().splitlines()))
    assert {row["family"] for row in rows} == {"mp", "pnn", "best"}
    assert (tmp_path / "pareto.png").read_bytes().startswith(b"\x89PNG")
    for row in rows:
        model = dpdgen.load(tmp_path / row["file"])
        assert (model.cost.flops, model.cost.parameters) == (int(row["flops"]), int(row["parameters"]))
        assert model.record.nmse_db.validation == pytest.approx(float(row["nmse_db"]), abs=0.01)
        assert len(model.record.baselines) == 2
        for cost in ("flops", "parameters"):
            beaten = any(int(r[cost]) <= int(row[cost]) and float(r["nmse_db"]) < float(row["nmse_db"]) for r in rows)
            assert row[f"on_{cost}_front"] == str(not beaten)
    with pytest.raises(dpdgen.InputError, match="other settings"):
        dpdgen.search(capture, tmp_path, trials=1, **(OPTIONS | {"order": 5}))


def test_two_workers_share_a_study_in_postgresql(data, postgres, tmp_path):
    workers = [worker(data, out=tmp_path / name, storage=postgres, families="mp", trials=40) for name in "ab"]
    results = [json.loads(process.communicate()[0]) for process in workers]
    study = optuna.load_study(study_name="dpdgen/mp", storage=postgres.replace("://", "+psycopg://"))
    complete = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    assert all(40 <= result["trials"] <= len(complete) <= 41 for result in results)  # alone they would need 80

    pa_out = np.load(data["pa_out"])
    pa_out[100] *= 1.01
    other = dpdgen.load_capture(**data | {"pa_out": pa_out})
    with pytest.raises(dpdgen.InputError, match="different data"):
        dpdgen.search(other, tmp_path / "c", storage=postgres, families=["mp"], **OPTIONS)
    with pytest.raises(dpdgen.InputError, match="storage cannot be used"):
        dpdgen.search(other, tmp_path / "c", storage=postgres + "_missing", families=["mp"], **OPTIONS)


def test_a_setting_of_zero_is_a_setting(data, tmp_path):
    capture, options = dpdgen.load_capture(**data), {"families": ["mp"], "trials": 1} | OPTIONS
    dpdgen.search(capture, tmp_path, **options)
    with pytest.raises(dpdgen.InputError, match="other settings"):
        dpdgen.search(capture, tmp_path, lookahead=0, **options)
