"""Running a command that takes KEY=VALUE arguments."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from her.cli.overrides import Arguments, as_yaml, is_for_hydra, read_flat, read_request
from her.core.errors import HerError
from her.core.validation import defaults_of
from her.settings.compose import compose
from her.settings.schema import BUDGET, Settings


def run_command(
    model: type[BaseModel], arguments: Arguments, job: Callable[[Arguments], Any]
) -> None:
    """Call `job`, unless the arguments only ask to see the settings that `model` describes."""
    flags = arguments.flags
    if "--help" in flags:
        budget = {"budget": BUDGET} if model is Settings else {}
        print("Settings are given as KEY=VALUE. Their defaults:\n")
        print(as_yaml(defaults_of(model) | budget))
    elif flags.get("--cfg") in ("job", "all", ""):
        _show(model, arguments)
    elif flags or any(map(is_for_hydra, arguments.overrides)):
        from her.cli.hydra_app import launch  # Hydra takes a while to start

        launch(arguments, job)
    else:
        job(arguments)


def _show(model: type[BaseModel], arguments: Arguments) -> None:
    own = Arguments(
        [word for word in arguments.overrides if not is_for_hydra(word)],
        config_dirs=arguments.config_dirs,
    )
    settings = compose(read_request(own)) if model is Settings else read_flat(model, own)
    shown: Any = settings.model_dump(mode="json", by_alias=True)
    for key in filter(None, arguments.flags.get("--package", "").split(".")):
        if not isinstance(shown, dict) or key not in shown:
            raise HerError(f"There is no setting {key} to show. Leave --package out to see all.")
        shown = shown[key]
    print(as_yaml(shown), end="")
