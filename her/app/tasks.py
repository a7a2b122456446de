"""From settings to a task."""

import functools
from typing import Any

from her.envs.instructions import read_language
from her.envs.make import import_user_module
from her.errors import HerError, describe
from her.replay.coasting import Coasting
from her.settings import schema
from her.tasks.base import Task
from her.tasks.diayn import Diayn
from her.tasks.distance import DistanceTask
from her.tasks.goal import GoalTask
from her.tasks.language import LanguageTask
from her.tasks.rnd import NoReward, Rnd


def make_task(given: schema.TaskSettings) -> Task:
    match given:
        case schema.GoalSettings():
            return _goal(given)
        case schema.RndSettings():
            return Rnd(_under_novelty(given), given.weight, given.inputs, given.hidden, given.lr)
        case schema.DistanceSettings():
            return _distance(given)
        case schema.DiaynSettings():
            return Diayn(given.skills, given.inputs, given.hidden, given.lr)
        case schema.CustomSettings():
            return _custom(given.target, given.kwargs)
        case schema.LanguageSettings():
            read = functools.partial(
                read_language,
                key=given.instruction_key,
                hindsight_key=given.hindsight_key,
                vocabulary=given.vocabulary,
                max_words=given.max_words,
            )
            return LanguageTask(
                read, given.hindsight, given.encoder, given.width, given.replay_k, given.gate
            )


def _goal(given: schema.GoalSettings) -> Task:
    if given.sparse_at is not None and given.dense_scale is not None:
        raise HerError("task.sparse_at and task.dense_scale each replace the reward. Give one.")
    coasting = Coasting(**given.coasting.model_dump()) if given.coasting else None
    if coasting and not len(coasting.effector) == len(coasting.target) > 0:
        raise HerError("task.coasting.effector and task.coasting.target must be equally long.")
    return GoalTask(given.sparse_at, given.dense_scale, coasting)


def _distance(given: schema.DistanceFields) -> Task:
    return DistanceTask(given.entries, given.point, given.threshold, given.time_limit)


def _under_novelty(given: schema.RndSettings) -> Task:
    match given.add_to:
        case None:
            return NoReward()
        case "goal":
            return GoalTask()
        case "distance":
            return _distance(given)
        case "custom":
            return _custom(given.target, given.kwargs)


def _custom(target: str | None, kwargs: dict[str, Any]) -> Task:
    """Only a subclass of Task is ever called, since the name may come from a stored file."""
    module, _, name = (target or "").rpartition(":")
    if not module:
        raise HerError(
            "A custom task needs its class, as in task.target=my_module:MyTask. A run that "
            "her.train made from a Task object needs that object again."
        )
    found = getattr(import_user_module(module), name, None)
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise HerError(f"{module} has no subclass of her.Task named {name}. Check task.target.")
    try:
        return found(**kwargs)
    except Exception as error:
        raise HerError(
            f"{name} could not be made: {describe(error)}. Check task.kwargs."
        ) from error
