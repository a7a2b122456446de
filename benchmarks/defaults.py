"""The defaults against a run that guesses nothing, on the environments of worlds.py.

python benchmarks/defaults.py [NAME ...] [--seeds 0 1 2]
"""

import argparse
import logging
import math
import statistics
import tempfile

import her

TARGET = 0.9
BUDGETS = {"Current": 4000, "Late": 4000, "Pit": 6000, "Joints": 6000, "Pin": 10_000}
BUDGETS |= {"Forklift": 12_000, "Belt": 8000, "Glider": 8000}
BUDGETS |= {"Fence": 12_000, "Doors": 15_000, "Beacon": 15_000, "Crate": 15_000}
NO_GUESSES = {"fit_defaults": False, "symmetry": [], "guide": None}


def outcome(name: str, seed: int, **settings: object) -> tuple[float, float]:
    """The steps to the target, and the best policy's success on new episodes."""
    with tempfile.TemporaryDirectory() as folder:
        result = her.train(
            f"worlds:{name}-v0",
            seed=seed,
            steps=BUDGETS[name],
            n_cycles=10,
            stop_at_success=TARGET,
            run_dir=folder,
            verbose=False,
            settings=settings | {"env.workers": 0},
        )
    reached = result.last["test/success_rate"] >= TARGET
    return result.env_steps if reached else math.inf, result.final["test/success_rate"]


def in_words(outcomes: list[tuple[float, float]]) -> str:
    steps = ", ".join("-" if math.isinf(count) else f"{count / 1000:g}" for count, _ in outcomes)
    return f"{steps} | {statistics.mean(success for _, success in outcomes):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BUDGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    print(f"| | defaults: thousands of steps to {TARGET:.0%} | success | no guesses | success |")
    for name in given.names:
        sides = ([outcome(name, seed, **side) for seed in given.seeds] for side in ({}, NO_GUESSES))
        print(f"| {name} | {' | '.join(map(in_words, sides))} |", flush=True)


if __name__ == "__main__":
    main()
