"""What the figures of a finished run suggest."""

from her.app.problem import Problem
from her.core import Metrics
from her.training.algorithm import Algorithm


def diagnose(problem: Problem, algorithm: Algorithm, history: list[Metrics]) -> list[str]:
    """Notes for the user, on rank 0. `history` holds the rows of progress.csv."""
    if not algorithm.updates:
        return ["Nothing was learned, as updates wait for whole episodes. Raise steps."]
    return []
