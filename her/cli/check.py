"""`her check`"""

import contextlib

from omegaconf import DictConfig

from her.app.knowledge import make_guide, make_symmetries, make_translations
from her.app.problem import read_problem
from her.app.report import problems, readings, table
from her.cli import hydra_app
from her.cli.train import read_settings, with_defaults
from her.envs.make import clean_stdout
from her.parallel import Parallel

EPISODES = 20
STEPS_EACH = 100


def main(arguments: list[str]) -> None:
    hydra_app.launch("train", with_defaults(arguments), _job)


def _job(config: DictConfig) -> None:
    settings = read_settings(config)
    with clean_stdout(), contextlib.ExitStack() as resources:
        problem = read_problem(
            settings, Parallel(), resources, episodes=EPISODES, steps_each=STEPS_EACH
        )
        for make in (make_symmetries, make_translations, make_guide):  # each refuses a misfit
            make(settings, problem.spec)
        lines, found = readings(problem), problems(problem, thorough=True)
    print(table({"environment": str(settings.env.id)} | lines), end="\n\n")
    for text in found:
        print(f"problem: {text}")
    print(f"{settings.env.id} can be trained on.")
