"""Settings from `conf/` without Hydra: for the Python interface, and under stored settings."""

from typing import Any

import yaml
from omegaconf import OmegaConf

from her.core import State, dotted
from her.errors import HerError, nearest
from her.settings.files import CONF, options
from her.settings.schema import Settings
from her.settings.validation import unknown_key, validate

# What may change when a run is resumed: its end, and the machine that it runs on.
RESUME_MAY_CHANGE = (
    *("steps", "stop_at_success", "target_success", "n_test_rollouts", "n_confirm_rollouts"),
    *("video_every", "device", "threads", "env.workers", "env.render"),
    *("agent.workers", "agent.address"),
)


def compose(agent: str, task: str, recipe: str, overrides: State) -> State:
    """The same layers as on the command line, for an environment without a preset."""
    base = _read("train")
    layers = [*_layers("agent", agent), *_layers("task", task), *_layers("recipe", recipe)]
    config: Any = OmegaConf.merge(base, *layers)
    known = list(dotted(OmegaConf.to_container(config)))  # type: ignore[arg-type]
    for key, value in overrides.items():
        if not any(key == name or key.startswith(f"{name}.") for name in known):
            raise unknown_key(key, known)
        OmegaConf.update(config, key, value)
    return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]


def from_stored(stored: State) -> Settings:
    return validate(Settings, completed(stored))


def completed(stored: State) -> State:
    """Stored settings, over defaults for keys added since. Nothing is interpolated."""
    try:
        defaults = compose(stored["agent"]["name"], stored["task"]["name"], "general", {})
    except (KeyError, TypeError) as error:
        raise HerError("The stored settings name no agent or task. Restore config.yaml.") from error
    del defaults["budget"]  # it only gives `steps` its default
    merged = defaults | stored
    for section in ("env", "agent", "task"):
        merged[section] = defaults[section] | stored.get(section, {})
    return merged


def resumed(stored: Settings, given: State) -> Settings:
    """Stored settings with the dotted keys in `given`, which must not change what is learned."""
    values = stored.model_dump()
    for key, value in given.items():
        *sections, name = key.split(".")
        section = values
        for part in sections:
            section = section.get(part) or {}
        if key in RESUME_MAY_CHANGE and name in section:
            section[name] = value
        elif value != section.get(name) and value != "auto":
            raise HerError(
                f"A resumed run keeps its settings, and its {key} is {section.get(name)!r}, not "
                f"{value!r}. Leave {key} out, or start a new run from its policy with init_from."
            )
    return validate(Settings, values)


def _layers(group: str, name: str) -> list[State]:
    if name not in options(group):
        raise unknown_option(group, name, options(group))
    text = yaml.safe_load((CONF / group / f"{name}.yaml").read_text())
    layers: list[State] = []
    for entry in text.pop("defaults", []):
        layers += _layers(group, entry) if isinstance(entry, str) and entry != "_self_" else []
    return [*layers, text]


def default_agent(task: str) -> str:
    """The agent that a task chooses when the user does not."""
    path = CONF / "task" / f"{task}.yaml"
    defaults = yaml.safe_load(path.read_text()).get("defaults", []) if path.is_file() else []
    choices = (entry.get("override /agent") for entry in defaults if isinstance(entry, dict))
    return next(filter(None, choices), "auto")


def unknown_option(group: str, name: str, known: list[str]) -> HerError:
    what = "preset" if group == "env" else group
    hint = f" For a Gymnasium id, write env.id={name}." if group == "env" and "-v" in name else ""
    return HerError(
        f"There is no {what} {name}.{nearest(name, known)}{hint} There are: {', '.join(known)}."
    )


def _read(name: str) -> State:
    text = yaml.safe_load((CONF / f"{name}.yaml").read_text())
    return {key: value for key, value in text.items() if key != "defaults"}
