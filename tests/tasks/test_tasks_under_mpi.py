import subprocess
import sys

from helpers import BIN, ENVIRON, TESTS, ok


def test_the_tasks_networks_learn_and_stay_identical_on_all_ranks():
    script = TESTS / "tasks" / "mpi_task_checks.py"
    words = [BIN / "mpirun", "-n", "2", sys.executable, "-m", "mpi4py", script]
    result = ok(subprocess.run(words, env=ENVIRON, capture_output=True, text=True, timeout=300))
    assert "rank 0 of 2 passed" in result.stdout
    assert "rank 1 of 2 passed" in result.stdout
