"""From what a user asks for to a run's settings: one way for the command line and for Python.

Later layers win: the schema's defaults, the agent, the task, the preset, the recipe, the arguments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from her.core import registry
from her.core.errors import HerError
from her.core.needs import Need
from her.core.nested import Nested, dotted, is_under, merged, nest
from her.core.validation import defaults_of, unknown_key, validate
from her.settings.files import GROUPS, search_path
from her.settings.presets import Option, read_option
from her.settings.schema import BUDGET, Settings

# The settings that hold a `Choice`, and the kinds of component that they choose.
CHOICES = {k.key: name for name, k in registry.KINDS.items() if k.key and name not in GROUPS}


@dataclass
class Request:
    """A user's arguments."""

    choices: dict[str, str] = field(default_factory=dict)  # an option for some of the groups
    values: list[Nested] = field(default_factory=list)  # a layer for each argument
    removed: list[str] = field(default_factory=list)  # keys to take out of the other layers
    config_dirs: list[Path] = field(default_factory=list)

    def add(self, key: str, value: Any) -> None:
        if key in GROUPS and isinstance(value, str):
            self.choices[key] = value
        else:
            self.values.append(nest(key, value))

    @property
    def given(self) -> Nested:
        return dotted(merged(*self.values))

    def read(self, group: str, name: str) -> Option:
        return read_option(group, name, search_path(self.config_dirs))


def compose(request: Request) -> Settings:
    options = _read_options(request)
    layers = [layer for group in GROUPS for layer in options[group].layers]
    chosen = stack([*layers, *request.values])

    layers = [defaults_of(Settings) | {"budget": BUDGET}]
    tuned = [layer for option in options.values() for layer in option.layers]
    of_plug_ins = []
    for group in GROUPS:
        if group in registry.KINDS:
            component = registry.find(group, _name(chosen, group))
            layers += [{group: defaults_of(component.Settings)}, component.defaults]
            tuned.append(component.defaults)
            of_plug_ins += [f"{group}.{key}" for key in registry.plug_in_settings(component)]
        layers += options[group].layers
    values = stack(layers)
    for key in request.removed:
        _remove(values, key)
    values = stack([values, *request.values])
    for group in ("agent", "task"):  # a task's defaults may name an agent that was not chosen
        values[group]["name"] = _name(chosen, group)
    _drop_foreign(values, layers)

    if not isinstance(values["budget"], dict):
        raise HerError("budget must map recipes to steps. For one number, set steps instead.")
    recipe = values["recipe"] if values["recipe"] in list(values["budget"]) else "general"
    values = resolve({"steps": f"${{budget.{recipe}}}"} | values)
    del values["budget"]
    own = [layer for option in options.values() for layer in option.own]
    typed = dotted(merged(*own, *request.values))
    has_replay = Need.REPLAY in registry.find("agent", values["agent"]["name"]).provides
    if values.get("dataset") or values.get("demos") or not has_replay:
        for key in ("action_repeat", "action_scale"):  # a preset's are for its own collecting
            if f"env.{key}" not in typed and isinstance(values["env"], dict):
                values["env"].pop(key, None)
    settings = checked(values)
    if settings.init_from:  # a policy goes on acting as it did, so the run has nothing to choose
        settings.env.action_repeat = settings.env.repeat
    settings.typed.extend(typed)
    given = {key: value for key, value in dotted(stack(tuned)).items() if value is not None} | typed
    given.pop("agent.name", None)
    settings.chosen.extend([*of_plug_ins, *(key for key in given if given[key] != "auto")])
    return settings


def _read_options(request: Request) -> dict[str, Option]:
    """The arguments choose first, and then the recipe, the preset and the task, in this order."""
    given, options = request.given, dict[str, Option]()
    choices = dict(request.choices)
    for group in reversed(GROUPS):
        if group == "agent":
            is_open = given.get("dataset") and "agent" not in request.choices
            if is_open and not _is_for_datasets(choices.get("agent", "")):
                choices["agent"] = "td3"
            task = _name(stack([*options["task"].layers, *request.values]), "task")
            usual = "auto" if choices["env"] == "custom" else "ddpg"
            default = registry.find("task", task).defaults.get("agent", {}).get("name", usual)
        else:
            preset = "custom" if "env.id" in given else "fetch_reach"
            default = {"recipe": "fast", "env": preset, "task": "goal"}[group]
        option = options[group] = request.read(group, choices.setdefault(group, default))
        choices = option.chooses | choices
        if group == "recipe":
            option.layers.insert(0, {"recipe": Path(choices[group]).stem})
        elif group != "env":  # a file of the user's need not name the component that it tunes
            option.layers.insert(0, {group: {"name": default}})
    return options


def _is_for_datasets(agent: str) -> bool:
    is_class = ":" in agent or agent in registry.names("agent")
    return is_class and Need.MADE_FOR_DATASETS in registry.find("agent", agent).provides


def _name(values: Nested, group: str) -> str:
    if not isinstance(values[group], dict) or not isinstance(values[group].get("name"), str):
        raise HerError(f"{group} is {values[group]!r}. Give a name, or settings with a `name`.")
    return values[group]["name"]


def stack(layers: Sequence[Nested]) -> Nested:
    """Merge layers. A name stands for {name: ...}, and a new name drops the old one's settings."""
    values: Nested = {}
    for layer in map(merged, layers):
        for key in ("agent", "task", *CHOICES):
            parent, _, leaf = key.rpartition(".")
            above, below = (x.get(parent) if parent else x for x in (layer, values))
            if not isinstance(above, dict):
                continue
            if isinstance(above.get(leaf), str):
                above[leaf] = {"name": above[leaf]}
            if key in CHOICES and isinstance(below, dict):
                old, new = _chosen(below.get(leaf)), _chosen(above.get(leaf))
                if old and new and old != new:
                    del below[leaf]
        values = merged(values, layer)
    return values


def _chosen(choice: object) -> object:
    return choice.get("name") if isinstance(choice, dict) else None


def _remove(values: Nested, key: str) -> None:
    known = list(dotted(values))
    if not any(is_under(other, key) for other in known):
        raise unknown_key(key, known)
    *parents, leaf = key.split(".")
    for parent in parents:
        values = values[parent]
    del values[leaf]


def _drop_foreign(values: Nested, layers: list[Nested]) -> None:
    """A preset or recipe may tune one agent or task while the user chooses another."""
    for group in ("agent", "task"):
        section = values[group]
        own = registry.find(group, section["name"]).Settings.model_fields
        if foreign := section.keys() - {"name", *own}:
            sections = [layer[group] for layer in layers if isinstance(layer.get(group), dict)]
            others = {
                *registry.KINDS[group].built_in,
                *(s["name"] for s in sections if "name" in s),
            }
            for other in others:
                for key in foreign & registry.find(group, other).Settings.model_fields.keys():
                    section.pop(key, None)


def resolve(values: Nested) -> Nested:
    """Replace each ${key} with that setting's value."""
    try:
        return OmegaConf.to_container(OmegaConf.create(values), resolve=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0]
        raise HerError(f"The setting {error.full_key} cannot be read: {cause}.") from error


def checked(values: Nested, origin: Settings | None = None) -> Settings:
    """Settings in which every component has been found, and has all of its own settings.

    They keep what `origin` knows of who chose each value.
    """
    known = [*dotted(values), *dotted(defaults_of(Settings))]
    settings = validate(Settings, values, known=known)
    for kind, choice in registry.chosen(settings):
        own = registry.settings_of(kind, choice, known).model_dump(mode="json")
        complete = type(choice)(name=choice.name, **own)
        parent, _, key = registry.KINDS[kind].key.rpartition(".")
        setattr(
            getattr(settings, parent, settings), key, complete.model_dump() if parent else complete
        )
    if origin:
        settings.typed.extend(origin.typed)
        settings.chosen.extend(origin.chosen)
    return settings
