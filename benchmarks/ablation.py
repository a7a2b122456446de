"""Success on FetchPush part of the way to learning it, with each ingredient left out in turn.

    python benchmarks/ablation.py --out runs/ablation

Like learning.py, it goes on where it stopped, and passes KEY=VALUE arguments to every run.
"""

import argparse
import statistics
from pathlib import Path

from trainings import parse, train

from her.store.progress import read_progress

# Too few steps for the whole recipe to be sure of success, so that gains show as well as losses.
STEPS = {"general": 20_000, "fast": 5_000}
WITHOUT = {
    "general": {
        "nothing": [],
        "metric-critic": ["agent.critic=mlp"],
        "relative-goals": ["relative_goals=false"],
        "priority": ["priority_share=0"],
        "real-goals": ["real_goal_share=0"],
        "held-actions": ["random_hold=1"],
        "warm-up": ["warmup_steps=0"],
        "layer-norm": ["agent.layer_norm=false"],
        "short-horizon": ["gamma=0.98"],
        "update-per-step": ["n_batches=50"],
    },
    "fast": {
        "nothing": [],
        "guide": ["guide=null"],
        "mirrors": ["symmetry=[]"],
        # That preset has the other two mirrors, and nothing else of its own.
        "diagonal-mirror": ["env=fetch_pick_and_place", "env.id=FetchPush-v4"],
        "update-per-step": ["n_batches=50"],
    },
}


# So that a run does not find for itself what the table leaves out.
NO_SEARCH = {"general": ["symmetry=[]", "guide=null"], "fast": []}


def success(folder: Path, recipe: str, changes: list[str]) -> float:
    """In one test of 100 episodes, at the end."""
    settings = ["env=fetch_push", f"recipe={recipe}", f"steps={STEPS[recipe]}"]
    train(folder, [*settings, "n_cycles=1000", "n_test_rollouts=100", *NO_SEARCH[recipe], *changes])
    return read_progress(folder / "progress.csv")[-1]["test/success_rate"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=list(STEPS), choices=STEPS)
    names = sorted({name for ingredients in WITHOUT.values() for name in ingredients})
    parser.add_argument("--without", nargs="+", choices=names, help="default: each in turn")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    given, overrides = parse(parser)

    print("| recipe | steps | without | success per seed | mean |\n|---|---|---|---|---|")
    for recipe in given.recipes:
        for name, changes in WITHOUT[recipe].items():
            if given.without and name not in given.without:
                continue
            rates = [
                success(
                    given.out / recipe / f"{name}-{seed}",
                    recipe,
                    [f"seed={seed}", *changes, *overrides],
                )
                for seed in given.seeds
            ]
            each, mean = " / ".join(f"{rate:.0%}" for rate in rates), statistics.mean(rates)
            print(f"| {recipe} | {STEPS[recipe]:,} | {name} | {each} | {mean:.0%} |", flush=True)


if __name__ == "__main__":
    main()
