"""What became of each episode of an evaluation: a table and a map."""

from pathlib import Path

import numpy as np

from her.app.problem import Problem
from her.core import sentences
from her.core.data import Array, Episode, State
from her.core.errors import HerError
from her.core.needs import Need
from her.probe.object_reward import are_placed
from her.probe.tolerance import distances_to_go
from her.rollout.test_worker import successes
from her.store.progress import columns
from her.system.files import atomic

TABLES = (".csv",)


def rows(problem: Problem, episodes: list[Episode], seeds: Array) -> list[State]:
    """One for each episode, of plain values. Success is None where nothing defines it."""
    spec, won = problem.spec, successes(episodes)
    table = []
    for i, episode in enumerate(episodes):
        row: State = {
            "seed": int(seeds[i]),
            "success": None if won is None else int(won[i]),
            "success_at_any_step": None if won is None else int((episode.success == 1).any()),
            "return": float(episode.task_r.sum()),
            "length": len(episode),
            "terminated": int(episode.terminated),
        }
        if spec.vocabulary:
            row["instruction"] = sentences.decode(episode.g[0], spec.vocabulary)
        elif problem.situation.has(Need.GOALS, Need.POINT_GOALS):
            distances = distances_to_go(episode, problem.settings.ignored_goal_entries)
            row |= {"last_distance": float(distances[-1]), "least_distance": float(distances.min())}
            for name, place in zip(("start", "goal", "end"), _places(episode), strict=True):
                row |= {f"{name}_{k}": value for k, value in enumerate(place.tolist())}
        table.append(row | episode.numbers)
    names = dict.fromkeys(columns(table))
    return [names | row for row in table]


def _places(episode: Episode) -> Array:
    """The achieved goal at the start, the last goal, and the achieved goal at the end."""
    return np.array([episode.ag[0], episode.g[-1, : episode.ag.shape[1]], episode.ag[-1]])


def write_table(name: str, table: list[State]) -> None:
    from her.analysis.tables import as_csv  # slow to import

    cells = [{k: "" if v is None else v for k, v in row.items()} for row in table]
    with atomic(Path(name).expanduser()) as file:
        file.write(as_csv(cells).encode())


def write_map(name: str, problem: Problem, episodes: list[Episode]) -> None:
    from her.analysis.success_map import draw_map

    if (won := successes(episodes)) is None:
        raise HerError("A map needs success, which nothing defines here. Set info['is_success'].")
    starts, goals, ends = np.stack([_places(episode) for episode in episodes], axis=1)
    parts, placed = [list(range(goals.shape[1]))], won[:, None]
    if (objects := problem.spec.objects) and (task := problem.task.goal_task):
        parts, placed = objects.as_setting, are_placed(task.reward, objects, ends, goals)
        placed &= ~placed.all(axis=1, keepdims=True)  # then none is to blame more than another
    path = Path(name).expanduser()
    with atomic(path) as file:
        figure = draw_map(starts, goals, ends, won, parts, placed)
        figure.savefig(file, format=path.suffix[1:].lower())
