"""What a run searches its own experience for."""

from dataclasses import replace

from her.app.knowledge import make_symmetries, make_translations
from her.app.problem import Problem
from her.discovery.search import Search, SearchOptions
from her.probe.autos import why_no_search
from her.replay.symmetry import Symmetry, Translation


def make_search(problem: Problem) -> Search | None:
    given, spec, run = problem.settings, problem.spec, problem.situation
    if why_no_search(run) or spec.task_goal_width or not (goals := run.facts.goals):
        return None
    checked: dict[str, Symmetry | Translation] = {}
    checked |= {f"symmetry[{i}]": s for i, s in enumerate(make_symmetries(run, spec))}
    checked |= {f"translations[{i}]": t for i, t in enumerate(make_translations(run, spec))}
    is_object = goals.is_object
    options = SearchOptions(
        symmetries=given.symmetry == "auto",
        guide=is_object and given.guide == "auto",
        reach=given.skip_coasting
        and not (run.why_unused("skip_coasting") or problem.task.coasting),
        is_object=is_object,
        scale=replace(goals.scale, radii=[*spec.objects.radii]) if spec.objects else goals.scale,
        checked=checked,
    )
    if not (options.finds_anything or checked):
        return None
    return Search(options, spec, problem.learned.task.score, given.seed, problem.parallel)
