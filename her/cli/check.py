"""`her check`"""

import contextlib
from dataclasses import replace

from her.app.assemble import assemble
from her.app.goal_checks import moving_episodes, suggested_goals
from her.app.probing import probe
from her.app.report import decisions, notes, problems, readings, table
from her.app.resume import as_resumed, settings_for
from her.app.saved import guard_of
from her.cli.command import run_command
from her.cli.overrides import Arguments, read_arguments, read_request
from her.core.needs import Need
from her.envs.make import clean_stdout
from her.policy import read_policy
from her.settings.schema import Settings
from her.store.run_folder import RunFolder
from her.system.parallel import Parallel
from her.system.watchdog import watched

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
    if settings.run_dir and not settings.resume:
        RunFolder(settings.run_dir).check_unused()
    with watched(), clean_stdout(), contextlib.ExitStack() as resources:
        resources.enter_context(guard_of(settings, Parallel()))
        resumed = as_resumed(read_policy(settings.resume, "latest"), 1) if settings.resume else None
        problem = assemble(settings, Parallel(), resources, resumed=resumed).problem
        # The decisions are training's own. Longer play shows more of what may go wrong.
        is_simulated = problem.situation.has(Need.SIMULATED)
        if is_simulated:
            parts = problem.env, problem.settings, problem.task, problem.parallel
            longer = probe(*parts, episodes=EPISODES, steps_each=STEPS_EACH)
            problem = replace(problem, play=longer)
        lines, found = readings(problem), problems(problem)
        if is_simulated and problem.play.reward:
            moving, played = moving_episodes(problem)
            lines["movement"] = f"the achieved goal moves in {moving} of {played} random episodes"
            found += [] if moving else [STILL.format(played)]
        said = [*notes(problem), *filter(None, [suggested_goals(problem)])]
    print(table({"environment": str(settings.env.id)} | lines), end="\n\n")
    print(decisions(problem), end="\n\n")
    for text in said:
        print(f"note: {text}")
    for text in found:
        print(f"problem: {text}")
    print(f"{settings.env.id} can be trained on.")
