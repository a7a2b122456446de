import pytest
from helpers import TESTS, assert_passes_on_two_ranks


@pytest.mark.slow
def test_the_tasks_networks_learn_and_stay_identical_on_all_ranks():
    assert_passes_on_two_ranks(TESTS / "tasks" / "mpi_task_checks.py")
