"""What a run searches its own experience for."""

from her.app.goal_checks import goal_is_an_object, task_scale
from her.app.knowledge import declared, make_symmetries, make_translations
from her.app.problem import Problem
from her.discovery.search import MOST_ENTRIES, Search, SearchOptions
from her.replay.symmetry import Symmetry, Translation


def make_search(problem: Problem) -> Search | None:
    """Other tasks' rewards need not be symmetric, and discrete actions have no opposites."""
    given, spec = problem.settings, problem.spec
    if problem.task is not problem.goal_task or spec.actions.classes:
        return None
    if spec.o_width + spec.ag_width > MOST_ENTRIES or spec.g_width != spec.ag_width:
        return None
    if given.input_entries or spec.observations.images:  # the search models whole vectors only
        return None
    checked: dict[str, Symmetry | Translation] = {}
    checked |= {f"symmetry[{i}]": s for i, s in enumerate(make_symmetries(given, spec))}
    checked |= {f"translations[{i}]": t for i, t in enumerate(make_translations(given, spec))}
    is_object = goal_is_an_object(problem)
    options = SearchOptions(
        symmetries=given.symmetry == "auto",
        guide=is_object and given.guide == "auto",
        reach=is_object and given.skip_coasting and "coasting" not in declared(given),
        is_object=is_object,
        scale=task_scale(problem),
        checked=checked,
    )
    if not (options.finds_anything or checked):
        return None
    return Search(options, spec, problem.task.score, given.seed, problem.parallel)
