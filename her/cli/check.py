"""`her check`"""

import contextlib

from her.app.fitting import fitted
from her.app.goal_checks import moving_episodes
from her.app.knowledge import (
    ignored_goal_entries,
    make_crashes,
    make_guide,
    make_symmetries,
    make_translations,
)
from her.app.problem import read_problem
from her.app.report import decisions, problems, readings, table
from her.app.resume import settings_for
from her.app.saved import guard_of
from her.app.unused import unused_settings
from her.cli.command import run_command
from her.cli.overrides import Arguments, read_arguments, read_request
from her.envs.make import clean_stdout
from her.probe.reward import drifts_when_new
from her.settings.schema import Settings
from her.system.parallel import Parallel
from her.system.watchdog import watched
from her.tasks.inference import DRIFT

EPISODES = 20
STEPS_EACH = 100
STILL = (
    "The achieved goal moved in none of {} random episodes. It may still move now and then, but "
    "hindsight learns only when it does. Raise random_hold, start some episodes near the object, "
    "or declare a guide."
)


def main(words: list[str]) -> None:
    run_command(Settings, read_arguments(words), _job)


def _job(arguments: Arguments) -> None:
    settings = settings_for(read_request(arguments))
    with watched(), guard_of(settings), clean_stdout(), contextlib.ExitStack() as resources:
        problem = read_problem(
            settings, Parallel(), resources, episodes=EPISODES, steps_each=STEPS_EACH
        )
        problem = fitted(problem)
        for make in (make_symmetries, make_translations, make_guide, ignored_goal_entries):
            make(settings, problem.spec)  # refuses a misfit
        make_crashes(settings, problem.spec, problem.play)
        lines, found = readings(problem), problems(problem) + unused_settings(problem)
        if task := problem.goal_task:
            if not (task.profile.drifts or problem.conflict):
                new = resources.enter_context(problem.make_env())
                found += [DRIFT] if drifts_when_new(new, problem.play, task.profile) else []
            moving, played = moving_episodes(problem)
            lines["movement"] = f"the achieved goal moves in {moving} of {played} random episodes"
            found += [] if moving else [STILL.format(played)]
    print(table({"environment": str(settings.env.id)} | lines), end="\n\n")
    for text in decisions(problem):
        print(f"note: {text}")
    for text in found:
        print(f"problem: {text}")
    print(f"{settings.env.id} can be trained on.")
