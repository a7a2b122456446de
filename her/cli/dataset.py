"""`her dataset`"""

import contextlib
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from her.app.problem import Problem
from her.app.saved import reopen
from her.cli.command import run_command
from her.cli.overrides import Arguments, read_arguments, read_flat
from her.core.data import Array, Episode, Observation, State
from her.core.errors import HerError
from her.envs.make import clean_stdout
from her.nn.actor import Actor
from her.policy import guarding_imports, load_actor, read_policy
from her.settings.schema import DatasetSettings
from her.store.datasets import check_new_dataset, write_dataset
from her.store.ogbench import write_npz
from her.store.oracles import oracle_episodes
from her.store.run_folder import RunFolder
from her.store.segments import read_replay
from her.system.files import writing
from her.system.watchdog import watched

log = logging.getLogger(__name__)

ORACLE_EPISODES = 1000


def main(words: list[str]) -> None:
    run_command(DatasetSettings, read_arguments(words), _job)


def _job(arguments: Arguments) -> None:
    given = read_flat(DatasetSettings, arguments)
    if given.oracle:
        return _from_oracle(given.oracle, given)
    if not (given.run and given.out):
        raise HerError("Say what to export and where, as in: her dataset run=DIR out=demos-v0")
    if not given.episodes and (given.random or not Path(given.run).expanduser().is_dir()):
        raise HerError("Only a run folder holds experience. For new rollouts, add episodes=N.")
    check_new_dataset(given.out)
    saved = read_policy(given.run, given.checkpoint if given.episodes else "latest")
    with watched(), guarding_imports(saved, given.run, given.trust):
        _export(saved, given.run, given.out, given)


def _from_oracle(env_id: str, given: DatasetSettings) -> None:
    path = Path(given.out or "").expanduser()
    if given.run or given.random or path.suffix != ".npz":
        raise HerError("An oracle needs no run or random, and a file: out=NAME.npz")
    if path.exists():
        raise HerError(f"{path} exists, and datasets are never overwritten. Choose another name.")
    count = given.episodes or ORACLE_EPISODES
    with writing(path), tempfile.TemporaryFile(dir=path.parent), clean_stdout():
        made = oracle_episodes(env_id, count, given.seed)
        episodes = list(tqdm(made, total=count, unit="episode", disable=None))
    write_npz(path, env_id, episodes)
    print(f"Wrote {count:,} episodes, {sum(len(o) - 1 for o, _ in episodes):,} steps, to {path}")


def _export(saved: State, run: str, out: str, given: DatasetSettings) -> None:
    actor = load_actor(saved)
    settings = saved["settings"]
    skips = settings.get("skip_coasting") or settings["task"].get("coasting")
    if not given.episodes and (skips or actor.spec.action_repeat > 1):
        raise HerError(
            "This buffer leaves out the steps in which an object coasts or an action is repeated. "
            "For whole episodes, add episodes=N."
        )
    if not given.episodes and actor.spec.objects:
        raise HerError(
            "This buffer holds one object at a time. For whole episodes, add episodes=N."
        )
    with clean_stdout(), contextlib.ExitStack() as resources:
        problem = reopen(saved, actor, resources)
        if given.episodes:
            episodes = _rollouts(problem, actor, given)
            about = "Uniformly random actions." if given.random else "Rollouts of a greedy policy."
        else:
            episodes = read_replay(RunFolder(run), saved)
            about = "The replay buffer of a training run."
            if not problem.task.stores_env_hindsight:
                episodes = [replace(e, ag=np.zeros_like(e.ag)) for e in episodes]
                about += " It has no hindsight instructions."
                log.warning(
                    "This run did not keep the environment's hindsight instructions, so the "
                    "dataset has none. For new episodes that have them, add episodes=N."
                )
        if not episodes:
            raise HerError(f"The run in {run} has finished no episode yet. Train it longer.")
        own_goals = problem.spec.g_width - problem.spec.task_goal_width
        episodes = [problem.task.strip(replace(e, g=e.g[:, :own_goals])) for e in episodes]
        folder = write_dataset(out, episodes, problem.spec, problem.env, about)
    print(f"Wrote {len(episodes):,} episodes, {sum(map(len, episodes)):,} steps, to {folder}")


def _rollouts(problem: Problem, actor: Actor, given: DatasetSettings) -> list[Episode]:
    """On seeds of the training range, since somebody may train on them."""
    rng = np.random.default_rng(given.seed)

    def act(seen: Observation, slots: Array) -> Array:
        return problem.spec.actions.random(rng, len(slots)) if given.random else actor.greedy(seen)

    collector = problem.collector(problem.pool(4, workers=0), rng=rng)
    return collector.collect_episodes(act, given.episodes or 0)
