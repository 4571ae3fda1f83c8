import os
from pathlib import Path

import numpy as np
from dask.distributed import LocalCluster

from ribs_qdhf.experiments.cluster import connect

SMALL = "--iterations 20 --batch-size 21 --judgments 40"


def test_workers_give_the_serial_result_though_one_is_killed(qdhf, elites):
    qdhf(f"run user_tasks:Doomed {SMALL} --out serial")
    Path("fate").write_text("SIGKILL evaluate 5")
    qdhf(f"run user_tasks:Doomed {SMALL} --out spread --workers 2")
    np.testing.assert_equal(elites("spread"), elites("serial"))
    assert Path("fate-met").exists()
    in_workers = [pid for pid in Path("built").read_text().split() if int(pid) != os.getpid()]
    assert len(in_workers) == len(set(in_workers)) >= 2


def test_a_study_joins_a_scheduler_and_survives_a_killed_worker(qdhf, elites):
    study = f"study user_tasks:Doomed --method qdhf,map-elites --seeds 2 {SMALL}"
    qdhf(f"{study} --out serial")
    Path("fate").write_text("SIGKILL evaluate 8")
    with connect(workers=2) as client:
        assert sorted(client.run(os.getenv, "QD_ENVS_WORKER").values()) == ["0", "1"]
        qdhf(f"{study} --out spread --cluster {client.scheduler.address}")
    assert Path("fate-met").exists()
    runs = [path.relative_to("serial") for path in Path("serial").rglob("seed-*")]
    assert len(runs) == 4
    for run in runs:
        np.testing.assert_equal(elites("spread" / run), elites("serial" / run))


def test_a_workers_threads_do_not_mix_up_their_tasks(qdhf, elites):
    study = f"study arm user_tasks:Bowl --seeds 2 {SMALL}"
    qdhf(f"{study} --out serial")
    with LocalCluster(n_workers=1, threads_per_worker=4, host="127.0.0.1", dashboard_address=None) as local:
        qdhf(f"{study} --out spread --cluster {local.scheduler_address}")
    runs = [path.relative_to("serial") for path in Path("serial").rglob("seed-*")]
    assert len(runs) == 4
    for run in runs:
        np.testing.assert_equal(elites("spread" / run), elites("serial" / run))
