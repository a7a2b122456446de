import subprocess
import sys
from pathlib import Path

import pytest
from helpers import BIN, ENVIRON, QUICK, TESTS, ok, refusal, rows, spawn


def test_averaged_updates_equal_one_processs_and_weights_stay_identical():
    script = TESTS / "training" / "mpi_checks.py"
    words = [BIN / "mpirun", "-n", "2", sys.executable, "-m", "mpi4py", script]
    result = ok(subprocess.run(words, env=ENVIRON, capture_output=True, text=True, timeout=300))
    assert "rank 0 of 2 passed" in result.stdout
    assert "rank 1 of 2 passed" in result.stdout


def test_a_sweep_has_one_folder_per_job_and_counts_totals():
    ok(spawn("train", "env=point", *QUICK, "steps=401", "seed=0,1", "run_dir=s", "-m", ranks=2))
    assert sorted(path.parent.name for path in Path().rglob("config.yaml")) == [
        "0_seed-0",
        "1_seed-1",
    ]
    table = rows("s/1_seed-1")
    assert [row["env_steps"] for row in table] == [200, 400, 401]
    assert (table[-1]["train/steps"], table[-1]["test/episodes"]) == (401, 4)


def test_a_failing_rank_ends_the_job_with_its_error():
    faulty = "env.id=toys:Faulty-v0", "env.kwargs.fault=raise", "env.kwargs.rank=1"
    message = refusal(spawn("train", *faulty, *QUICK, "env.num_envs=1", ranks=2))
    assert "rank 1" in message
    assert "the gearbox broke" in message


@pytest.mark.parametrize(
    ("bad", "says"), [("sed=1", "seed"), ("env.id=her/Pont-v0", "her/Point-v0")]
)
def test_bad_input_gets_one_line(bad, says):
    assert f"Did you mean {says}?" in refusal(spawn("train", bad, ranks=2))


def test_a_launcher_of_another_mpi_is_refused():
    """To MPICH, the variables of Open MPI's launcher mean nothing, so the rank is alone."""
    foreign = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0"}
    assert "belongs to another MPI" in refusal(spawn("train", env=foreign))


def test_one_process_loads_neither_mpi_nor_hydra_nor_ray():
    program = """if True:
        import sys, her
        her.train("her/Point-v0", steps=100, run_dir="run")
        her.train("her/PointWall-v0", agent="es", steps=100)
        her.load_policy("run")
        assert not {"mpi4py", "hydra", "ray"} & set(sys.modules)
    """
    ok(subprocess.run([sys.executable, "-c", program], capture_output=True, text=True))
