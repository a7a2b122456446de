"""Which runs are seeds of one method, and which environment each belongs to."""

import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from her.analysis.runs import PLUG_INS, Run
from her.core.nested import is_under
from her.settings.stored import is_operational

log = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)

Methods = dict[str, list[Run]]
"""The seeds of each method on one environment, by the method's label."""

MAX_NAMED = 10  # settings in a note
ENVIRONMENT = ("env.id", "env.kwargs", "env.test_kwargs", "env.max_path_length", "env.success_key")
# Choices that bring other settings with them, which a label then need not repeat.
LEADING = {"task.name": "task", "agent.name": "agent", "recipe": "recipe", "env.preset": "env"}


def group_runs(runs: list[Run]) -> dict[str, Methods]:
    """By environment, and then by method. Labels are just long enough to tell groups apart."""
    panels = _by_environment(runs)
    keys = _telling_keys([part for own in panels.values() for part in _by(own, _label).values()])
    _note_other_differences(panels, keys)

    def method(run: Run) -> str:
        return " ".join(filter(None, [run.label, _words(run, keys)]))

    return {
        title: {
            " ".join(filter(None, [label, folder])) or title: seeds
            for label, alike in _by(own, method).items()
            for folder, seeds in _true_seeds(alike).items()
        }
        for title, own in panels.items()
    }


def _by_environment(runs: list[Run]) -> dict[str, list[Run]]:
    panels: dict[str, list[Run]] = {}
    for name, own in _by(runs, lambda run: run.settings.get("env.id") or "from a factory").items():
        keys = [key for key in _keys(own) if _is_any(key, ENVIRONMENT) and len(_held(own, key)) > 1]
        for run in own:
            panels.setdefault(f"{name} {_words(run, keys)}".strip(), []).append(run)
    return panels


def _telling_keys(parts: list[list[Run]]) -> list[str]:
    """Few settings that tell the runs of each part apart. A plug-in never passes for a baseline."""

    def groups(keys: list[str]) -> int:
        return sum(len({json.dumps([*map(r.settings.get, keys)]) for r in part}) for part in parts)

    unlabelled = [run for part in parts for run in part if not run.label]

    def unfitted(key: str) -> list[Run]:
        return [run for run in unlabelled if not _is_any(key, run.settings.get("fitted", ()))]

    keys: list[str] = []
    runs = [run for part in parts for run in part]
    fitted = {key for run in runs for key in run.settings.get("fitted", ())}
    # What the user set explains more than what followed from it, so it is tried first.
    for key in dict.fromkeys(
        [*LEADING, *sorted([*PLUG_INS, *_keys(runs)], key=fitted.__contains__)]
    ):
        named = key in ("task.name", "agent.name") and len(_held(unlabelled, key)) > 1
        named |= key in PLUG_INS and any(len(_held(part, key) - {None}) > 1 for part in parts)
        named |= key in PLUG_INS and len(_held(unfitted(key), key) - {None}) > 1
        if (named or groups([*keys, key]) > groups(keys)) and not _is_ignored(key):
            keys.append(key)
    return keys


def _note_other_differences(panels: dict[str, list[Run]], telling: list[str]) -> None:
    """So that a difference in the curves is not put down to the labelled settings alone."""
    if not LEADING.keys().isdisjoint(telling):
        return
    others = {
        key: None
        for runs in panels.values()
        for key in _keys(runs)
        if len(_held(runs, key)) > 1 and not _is_any(key, telling) and not _is_ignored(key)
    }
    if others:
        more = f" and {len(others) - MAX_NAMED} more" if len(others) > MAX_NAMED else ""
        log.warning("These runs also differ in %s%s.", ", ".join(list(others)[:MAX_NAMED]), more)


def _true_seeds(runs: list[Run]) -> dict[str, list[Run]]:
    """Runs with equal settings may still differ in their code. Their folders then decide."""
    first, cause, fix = runs[0], "", ""
    if _repeats_a_seed(runs):
        cause, fix = "some share a seed", "To pool them, leave out the repeats."
    elif not first.label and first.has_unnamed_code:
        cause = "their settings do not name their task or environment"
        fix = "To pool them, give them one label, as in LABEL=FOLDER."
    root = os.path.commonpath([run.folder.absolute() for run in runs])

    def path(run: Run) -> str:
        return os.path.relpath(run.folder, root)

    def without_seed(run: Run) -> str:
        seed = run.settings.get("seed")
        return re.sub(rf"(?<!\d)0*{seed}(?!.*(?<!\d)0*{seed}(?!\d))(?!\d)", "*", path(run))

    groups = _by(runs, without_seed)
    if any(map(_repeats_a_seed, groups.values())):
        groups = _by(runs, path)
    if not cause or len(groups) == 1:
        return {"": runs}
    log.warning(
        "Runs in %s have equal settings, but %s, so they are told apart by their folders. %s",
        os.path.relpath(root),
        cause,
        fix,
    )
    return {name if len(seeds) > 1 else path(seeds[0]): seeds for name, seeds in groups.items()}


def _repeats_a_seed(runs: list[Run]) -> bool:
    return len(_held(runs, "seed")) < len(runs)


def _by(runs: list[Run], key: Callable[[Run], K]) -> dict[K, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def _label(run: Run) -> str:
    return run.label


def _keys(runs: Iterable[Run]) -> list[str]:
    return list(dict.fromkeys(key for run in runs for key in run.settings))


def _held(runs: list[Run], key: str) -> set[str | None]:
    return {json.dumps(run.settings[key]) if key in run.settings else None for run in runs}


def _words(run: Run, keys: list[str]) -> str:
    return " ".join(f"{LEADING.get(k, k)}={run.settings[k]}" for k in keys if k in run.settings)


def _is_any(key: str, sections: Iterable[str]) -> bool:
    return any(is_under(key, section) for section in sections)


def _is_ignored(key: str) -> bool:
    return key in ("seed", "fitted") or is_operational(key)
