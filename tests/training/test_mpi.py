import os
import re
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest
from helpers import (
    BIN,
    ENVIRON,
    QUICK,
    TESTS,
    assert_passes_on_two_ranks,
    command,
    ok,
    refusal,
    rows,
    spawn,
)
from mishaps import is_open_mpi

from her.system.parallel import share_of_cores
from her.training.statistics import merge_ranks


def error_of_job(*arguments):
    """The one line with which two ranks fail, without the boxes that Open MPI's launcher adds."""
    result = spawn("train", *arguments, ranks=2)
    result.stderr = re.sub(r"-{70,}\n.*?-{70,}\n\0?", "", result.stderr, flags=re.DOTALL)
    return refusal(result)


@pytest.mark.slow
def test_averaged_updates_equal_one_processs_and_weights_stay_identical():
    assert_passes_on_two_ranks(TESTS / "training" / "mpi_checks.py")


@pytest.mark.slow
def test_a_sweep_has_one_folder_per_job_and_counts_totals():
    ok(spawn("train", "env=point", *QUICK, "steps=401", "seed=0,1", "run_dir=s", "-m", ranks=2))
    assert sorted(path.parent.name for path in Path().rglob("config.yaml")) == [
        "0_seed-0",
        "1_seed-1",
    ]
    table = rows("s/1_seed-1")
    assert [row["env_steps"] for row in table] == [200, 400, 401]
    assert (table[-1]["train/steps"], table[-1]["test/episodes"]) == (401, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mishap", "says"), [("raise", "the gearbox broke"), ("exit", "called sys.exit(0)")]
)
def test_a_failing_rank_ends_the_job_with_its_error(mishap, says):
    faulty = "env.id=mishaps:Mishap-v0", f"env.kwargs.mishap={mishap}", "env.kwargs.rank=1"
    message = error_of_job(*faulty, *QUICK, "env.num_envs=1")
    assert "rank 1" in message
    assert says in message


@pytest.mark.slow
def test_a_sweep_goes_on_whichever_rank_fails():
    faulty = "env.id=mishaps:Mishap-v0", "env.kwargs.mishap=raise", "env.kwargs.rank=0,1,2"
    sweep = *faulty, *QUICK, "env.num_envs=1", "steps=600", "run_dir=s", "-m"
    result = spawn("train", *sweep, ranks=2)
    assert result.returncode == 1
    first, second, third = sorted(Path("s").glob("[0-9]*"))
    assert f"2 of the jobs failed: {first}, {second}" in result.stderr
    assert "rank-1: On rank 1: The environment's step failed" in result.stderr
    assert rows(third)[-1]["env_steps"] == 600


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bad", "says"), [("sed=1", "seed"), ("env.id=her/Pont-v0", "her/Point-v0")]
)
def test_bad_input_gets_one_line(bad, says):
    assert f"Did you mean {says}?" in error_of_job(bad)


@pytest.mark.slow
@pytest.mark.parametrize("pmix", [{}, {"PMIX_RANK": "0", "PMIX_NAMESPACE": "job"}])
def test_a_launcher_of_another_mpi_is_refused(pmix):
    """These are the variables of Open MPI's launcher. With PMIx's, MPICH would abort in C."""
    if is_open_mpi():
        pytest.skip("the launcher is not foreign")
    foreign = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0"} | pmix
    assert "belongs to another MPI" in refusal(spawn("train", env=foreign))


@pytest.mark.slow
def test_ranks_find_each_other_through_a_port():
    if is_open_mpi():
        pytest.skip("an option of MPICH's launcher")
    mpirun, *words = command("train", "env=point", *QUICK, "steps=100", ranks=2)
    words = [mpirun, "-pmi-port", "-localhost", "127.0.0.1", *words]
    out = ok(subprocess.run(words, capture_output=True, text=True, timeout=300)).stdout
    assert "ranks        2" in out
    assert len(os.listdir("runs")) == 1


@pytest.mark.slow
def test_tasks_that_srun_starts_without_mpi_are_runs_of_their_own():
    task = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}
    own = "seed=${oc.env:SLURM_PROCID}", "run_dir=seed-${seed}"
    result = ok(spawn("train", "env=point", *QUICK, "steps=100", *own, env=task))
    assert "each is a run of its own" in result.stderr
    assert len(rows("seed-3")) == 1


@pytest.mark.slow
def test_mpi_can_be_turned_off_under_any_launcher():
    program = "from her.system.parallel import connect; print(connect().size, end='')"
    words = [BIN / "mpirun", "-n", "2", sys.executable, "-c", program]
    result = subprocess.run(words, env=ENVIRON | {"HER_MPI": "0"}, capture_output=True, text=True)
    assert ok(result).stdout == "11"


def test_each_core_is_split_among_the_ranks_that_may_use_it():
    assert share_of_cores({0, 1}, [{0, 1}, {2, 3}]) == 2
    assert share_of_cores({0, 1}, [{0, 1}] * 3) == Fraction(2, 3)
    assert share_of_cores({0, 1, 2}, [{0, 1, 2}, {1, 2}, {2}]) == Fraction(11, 6)  # 1 + 1/2 + 1/3


def test_figures_are_merged_by_their_meaning():
    names = "train/steps", "train/length_min", "train/length_max", "train/softmax", "train/loss"
    first, second = dict.fromkeys(names, 1.0), dict.fromkeys(names, 3.0)
    merged = merge_ranks([first, second | {"train/loss": float("nan")}])
    assert list(merged.values()) == [4, 1, 3, 2, 1]


@pytest.mark.slow
def test_one_process_loads_neither_mpi_nor_hydra_nor_ray():
    program = """if True:
        import sys, her
        her.train("her/Point-v0", steps=100, run_dir="run")
        her.train("her/PointWall-v0", agent="es", steps=100)
        her.load_policy("run")
        assert not {"mpi4py", "hydra", "ray"} & set(sys.modules)
    """
    ok(subprocess.run([sys.executable, "-c", program], capture_output=True, text=True))
