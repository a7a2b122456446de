"""Suites without a goal dictionary: what `her check` finds in a task, and how soon it is learned.

    python benchmarks/suites.py learn reach-v3 push-v3 pick-place-v3
    python benchmarks/suites.py learn push-v3 env.goal=none --out runs/control
    python benchmarks/suites.py learn Reacher-v5 --printed
    python benchmarks/suites.py check

A task is one of Meta-World's, or an id. `check` takes all of Meta-World's by default, and holds
each mapping against the suite's scripted policy. Any KEY=VALUE arguments go to every run.
"""

import argparse
import contextlib
import io
import math
import re
import statistics
from pathlib import Path

import numpy as np
import yaml
from trainings import parse

from her.cli.main import main as her_main
from her.store.progress import read_progress

METAWORLD = "metaworld:Meta-World/MT1"
TARGET, EPISODES = 0.9, 50
UNTIL_LEARNED = f"stop_at_success={TARGET}", f"n_confirm_rollouts={EPISODES}"
SCRIPTED_EPISODES, SCRIPTED_STEPS = 2, 200


def her(*arguments: str) -> str:
    """In this process, since Meta-World is slow to import."""
    with contextlib.redirect_stdout(out := io.StringIO()):
        her_main(list(arguments))
    return out.getvalue()


def named(task: str) -> list[str]:
    if re.fullmatch(r"[a-z-]+-v3", task):
        return [f"env.id={METAWORLD}", f"env.kwargs.env_name={task}"]
    return [f"env.id={task}"]


def printed_mapping(task: str, overrides: list[str]) -> tuple[str, bool]:
    """The mapping that `her check` names, if any, and whether a run takes it by itself."""
    said = her("check", *named(task), *overrides)
    found = re.search(r"(has |give ')(env\.goal=\{.*?\})", said)
    return (found[2], found[1] == "has ") if found else ("", False)


def learn(task: str, seeds: list[int], out: Path, settings: list[str]) -> None:
    steps = []
    for seed in seeds:
        folder = out / re.sub(r"\W+", "-", task) / str(seed)
        if not (folder / "final.yaml").exists():
            new = [*named(task), f"seed={seed}", f"run_dir={folder}", *UNTIL_LEARNED]
            her("train", *([f"resume={folder}"] if folder.exists() else new + settings))
        last = read_progress(folder / "progress.csv")[-1]
        is_learned = last["test/success_rate"] >= TARGET and last["test/episodes"] >= EPISODES
        steps.append(last["env_steps"] if is_learned else math.inf)
    each = " / ".join(f"{n:,.0f}" for n in steps)
    print(f"| {task} | {statistics.median(steps):,.0f} | {each} |", flush=True)


def scripted(task: str, mapping: str) -> str:
    """The mapped distance just before the scripted policy's successes, and at them."""
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE as TASKS
    from metaworld.policies import ENV_POLICY_MAP

    goal = yaml.safe_load(mapping.removeprefix("env.goal=").replace(":", ": "))
    brackets = []
    for seed in range(SCRIPTED_EPISODES):
        env, policy = TASKS[f"{task}-goal-observable"](seed=seed), ENV_POLICY_MAP[task]()
        o, distances = env.reset()[0], [np.inf]
        for _ in range(SCRIPTED_STEPS):
            o, *_, info = env.step(np.clip(policy.get_action(o), -1, 1))
            offset = (
                o[goal["offset"]] if "offset" in goal else o[goal["achieved"]] - o[goal["desired"]]
            )
            distances.append(np.linalg.norm(offset + goal.get("shift", 0)))
            if info["success"]:
                brackets.append(f"{min(distances[:-1]):.3f} > {distances[-1]:.3f}")
                break
    return ", ".join(brackets)


def check(task: str, overrides: list[str]) -> None:
    mapping, is_taken = printed_mapping(task, overrides)
    held = scripted(task, mapping) if mapping and METAWORLD in named(task)[0] else ""
    outcome = f"{'takes' if is_taken else 'prints'} `{mapping}`" if mapping else "none"
    print(f"| {task} | {outcome} | {held} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["learn", "check"])
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--printed", action="store_true", help="with the mapping of `her check`")
    parser.add_argument("--out", type=Path, default=Path("runs/suites"))
    given, overrides = parse(parser)
    if not given.tasks:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS

        given.tasks = list(ALL_V3_ENVIRONMENTS)
    for task in given.tasks:
        if given.job == "check":
            check(task, overrides)
        else:
            mapping = [printed_mapping(task, overrides)[0]] if given.printed else []
            learn(task, given.seeds, given.out, overrides + mapping)


if __name__ == "__main__":
    main()
