"""What each of the defaults is worth: success part of the way to learning, with one left out.

    python benchmarks/ablation.py --without nothing guide

The same command goes on where it was stopped. Any KEY=VALUE goes to every run.
"""

import argparse
import statistics
from pathlib import Path

from trainings import parse, train

from her.store.progress import read_progress

# Too few steps for the defaults to be sure of success, so that gains show as well as losses.
STEPS = {"FetchPush-v4": 5_000, "FetchPickAndPlace-v4": 10_000}
WITHOUT = {
    "nothing": [],
    "symmetries": ["symmetry=[]"],
    "guide": ["guide=null"],
    "metric-critic": ["agent.critic=mlp"],
    "layer-norm": ["agent.layer_norm=false"],
    "priority": ["priority_share=0"],
    "real-goals": ["real_goal_share=0"],
    "relative-goals": ["relative_goals=false"],
    "short-horizon": ["lookahead=1"],
    "update-per-step": ["n_batches=50"],
    "held-actions": ["random_hold=1"],
    "warm-up": ["warmup_steps=0"],
}
ONE_TEST = ["n_cycles=1000", "n_test_rollouts=100", "n_confirm_rollouts=0"]


def success(folder: Path, env_id: str, settings: list[str]) -> float:
    """In one test of 100 episodes, at the end."""
    train(folder, [f"env.id={env_id}", f"steps={STEPS[env_id]}", *ONE_TEST, *settings])
    return read_progress(folder / "progress.csv")[-1]["test/success_rate"]


def cell(rates: list[float]) -> str:
    each = ", ".join(f"{100 * rate:.0f}" for rate in rates)
    return f"{100 * statistics.mean(rates):.0f} ({each})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--without", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102, 103, 104])
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    given, overrides = parse(parser)

    print("| without |", " | ".join(given.tasks), "|")
    print("|---" * (1 + len(given.tasks)) + "|")
    for name in given.without:
        settings = ["env.workers=0", *WITHOUT[name], *overrides]
        cells = []
        for env_id in given.tasks:
            folders = {seed: given.out / env_id / f"{name}-{seed}" for seed in given.seeds}
            rates = [success(at, env_id, [f"seed={s}", *settings]) for s, at in folders.items()]
            cells.append(cell(rates))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
