"""From a saved policy back to the problem that it was trained on."""

import contextlib

from her.app.problem import Problem, read_problem
from her.core import State
from her.errors import HerError
from her.nn.actor import Actor
from her.parallel import Parallel
from her.settings.compose import from_stored
from her.settings.schema import LanguageSettings, OtherEnv
from her.spec import EnvSpec


def reopen(
    saved: State, actor: Actor, resources: contextlib.ExitStack, other: OtherEnv | None = None
) -> Problem:
    """With `other`, the same task in another environment, or in this one with other arguments."""
    settings = from_stored(saved["settings"])
    if other:
        kept = settings.env.kwargs if other.id in (None, settings.env.id) else {}
        settings.env.id, settings.env.kwargs = other.id or settings.env.id, kept | other.kwargs
        settings.env.max_path_length = other.max_path_length or settings.env.max_path_length
    if isinstance(settings.task, LanguageSettings):
        settings.task.vocabulary = list(actor.spec.vocabulary)
    problem = read_problem(settings, Parallel(), resources)
    check_fit(actor.spec, problem.spec)
    problem.task.load(saved["task"])
    return problem


def check_fit(trained: EnvSpec, found: EnvSpec) -> None:
    def sizes(spec: EnvSpec) -> dict[str, object]:
        return {
            "observation size": spec.o_width,
            "goal size": spec.g_width,
            "action size": spec.actions.width,
            "number of discrete actions": spec.actions.classes,
            "vocabulary": spec.vocabulary[1:],
        }

    for name, size in sizes(trained).items():
        if size != sizes(found)[name]:
            raise HerError(
                f"The policy does not fit this environment: its {name} is {size}, and the "
                f"environment's is {sizes(found)[name]}. Use one like that it was trained on."
            )
