"""Finding a component's class: by a built-in name, by `module:Class`, or by an entry point."""

import inspect
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from her.core.components import Component, Named, Section
from her.core.errors import HerError, describe, nearest
from her.core.imports import find_class
from her.core.needs import Need
from her.core.validation import validate


@dataclass(frozen=True)
class Kind:
    key: str  # the setting that chooses one; empty if another component does
    base: str  # the class that all of them subclass
    built_in: dict[str, str]


# The class under `auto` only supplies default settings, until the run has decided.
KINDS = {
    "agent": Kind(
        "agent",
        "her.agents.base:Agent",
        {
            "auto": "her.agents.ddpg:DDPG",
            "ddpg": "her.agents.ddpg:DDPG",
            "td3": "her.agents.td3:TD3",
            "sac": "her.agents.sac:SAC",
            "tqc": "her.agents.tqc:TQC",
            "servo": "her.agents.servo:Servo",
            "gciql": "her.agents.gciql:GCIQL",
            "dqn": "her.agents.dqn:DQN",
            "reinforce": "her.agents.reinforce:Reinforce",
            "es": "her.agents.es:ES",
        },
    ),
    "task": Kind(
        "task",
        "her.tasks.base:Task",
        {
            "goal": "her.tasks.goal:GoalTask",
            "distance": "her.tasks.distance:DistanceTask",
            "diayn": "her.tasks.diayn:Diayn",
            "rnd": "her.tasks.rnd:Rnd",
            "language": "her.tasks.language:LanguageTask",
        },
    ),
    "critic": Kind(
        "agent.critic",
        "her.nn.critics:Critic",
        {
            "auto": "her.nn.critics:MlpCritic",
            "mlp": "her.nn.critics:MlpCritic",
            "metric": "her.nn.critics:MetricCritic",
        },
    ),
    "goal_strategy": Kind(
        "replay_strategy",
        "her.replay.strategies:GoalStrategy",
        {
            "future": "her.replay.strategies:Future",
            "geometric": "her.replay.strategies:Geometric",
            "final": "her.replay.strategies:Final",
            "episode": "her.replay.strategies:Anywhere",
            "random": "her.replay.strategies:AnyEpisode",
            "none": "her.replay.strategies:NoHindsight",
        },
    ),
    "curriculum": Kind(
        "curriculum",
        "her.goals.curriculum:Curriculum",
        {
            "auto": "her.goals.curriculum:NoCurriculum",
            "none": "her.goals.curriculum:NoCurriculum",
            "omega": "her.goals.omega:Omega",
            "clipped": "her.goals.clipped:Clipped",
        },
    ),
    "network": Kind("network", "her.nn.networks:Network", {"mlp": "her.nn.networks:MlpNetwork"}),
    "encoder": Kind("encoder", "her.nn.encoders:GoalEncoder", {}),
    "image_encoder": Kind(
        "image_encoder",
        "her.nn.images:ImageEncoder",
        {"conv": "her.nn.images:Convolutional", "linear": "her.nn.images:Linear"},
    ),
    "logger": Kind("logger", "her.training.logger:Logger", {}),
    "pool": Kind(
        "pool",
        "her.envs.pool:PoolMaker",
        {
            "auto": "her.envs.remote:SinglePools",
            "single": "her.envs.remote:SinglePools",
            "vector": "her.envs.vector_pool:VectorPools",
        },
    ),
    "algorithm": Kind(
        "",
        "her.app.problem:AlgorithmMaker",
        {
            "replay": "her.app.replay:ReplayMaker",
            "on_policy": "her.app.without_replay:OnPolicyMaker",
            "evolution": "her.app.without_replay:EvolutionMaker",
        },
    ),
}


def names(kind: str) -> Iterator[str]:
    """Those that are built in, then those that installed packages add, which are slow to list."""
    yield from KINDS[kind].built_in
    yield from sorted(entry_points(group=f"her.{kind}").names)


def find(kind: str, name: str) -> Any:
    """The class, once it is seen to keep its kind's contract."""
    key, base = KINDS[kind].key, find_class(KINDS[kind].base, Component)
    path = name if ":" in name else KINDS[kind].built_in.get(name) or _entry_point(kind, name)
    found = find_class(path, base, f"her.ext.{base.__name__}")
    for method in found.required:
        if getattr(found, method) is getattr(base, method):
            signature = inspect.signature(getattr(base, method))
            raise HerError(f"{name} needs a method {method}({', '.join(signature.parameters)}).")
    for declared in ("needs", "provides"):
        needs = getattr(found, declared)
        if not (isinstance(needs, Set) and all(isinstance(need, Need) for need in needs)):
            raise HerError(f"{name}.{declared} must be a set such as {{her.ext.Need.GOALS}}.")
    _check_settings_class(found, name, key)
    return found


def chosen(settings: Any) -> Iterator[tuple[str, Named]]:
    """The kind and the choice of each component that a run's settings name."""
    for kind, entry in KINDS.items():
        parent, _, key = entry.key.rpartition(".")
        holder = settings_of(parent, getattr(settings, parent)) if parent else settings
        if isinstance(choice := getattr(holder, key, None), Named):
            yield kind, choice


def is_built_in(found: type) -> bool:
    return found.__module__.startswith("her.")


def plug_in_settings(found: Any) -> list[str]:
    """The settings whose defaults a user's class declares, and no built-in parent."""
    own = [part for part in found.Settings.__mro__ if issubclass(part, Section)]
    return [key for part in own if not is_built_in(part) for key in inspect.get_annotations(part)]


def keeps_methods(kind: type, declaring: str, *methods: str) -> bool:
    """Whether `kind` keeps the `methods` of its nearest parent that sets the attribute `declaring`.

    By default, all of its methods count. Only then may other code stand in for them, such as a
    native kernel for an agent's losses.
    """
    owner = next((parent for parent in kind.__mro__ if declaring in vars(parent)), None)
    names = methods or [name for name, _ in inspect.getmembers(owner, inspect.isfunction)]
    return bool(owner) and all(getattr(kind, name) is getattr(owner, name) for name in names)


def _check_settings_class(found: Any, name: str, key: str) -> None:
    """A subclass must keep the settings that its parent reads."""
    parent = next(base for base in found.__mro__[1:] if issubclass(base, Component))
    needed: type[Section]
    if parent.Settings.model_fields:
        needed, spelled = parent.Settings, f"{parent.__name__}.Settings"
    else:
        needed, spelled = Section, "her.ext.Settings"
    declared = found.Settings
    if not (isinstance(declared, type) and issubclass(declared, needed)):
        raise HerError(f"{name}.Settings must be a subclass of {spelled}.")
    if "name" in declared.model_fields:
        raise HerError(f"{name}.Settings declares `name`, which is taken by {key}.name. Rename it.")


def check_stored(kind: str, choice: Named) -> None:
    """A plug-in's code may have changed since a run stored its settings."""
    declared = find(kind, choice.name).Settings
    gone = [key for key in choice.given if key not in declared.model_fields]
    if gone and declared.model_config["extra"] == "forbid":
        raise HerError(
            f"The run was trained with {KINDS[kind].key}.{gone[0]}, which {choice.name} no longer "
            "declares. Restore the code that the run was trained with."
        )


def settings_of(kind: str, choice: Named, known: Sequence[str] = ()) -> Any:
    """The choice's settings, checked, and with their defaults."""
    return validate(find(kind, choice.name).Settings, choice.given, f"{KINDS[kind].key}.", known)


def build(kind: str, choice: Named, *context: Any) -> Any:
    found, settings = find(kind, choice.name), settings_of(kind, choice)
    try:
        inspect.signature(found).bind(settings, *context)
    except TypeError:
        arguments = "self, settings, context" if context else "self, settings"
        raise HerError(f"{choice.name}.__init__ must take ({arguments}).") from None
    try:
        return found(settings, *context)
    except HerError:
        raise
    except Exception as error:
        raise HerError(f"{choice.name} could not be made: {describe(error)}.") from error


def _entry_point(kind: str, name: str) -> str:
    points = entry_points(group=f"her.{kind}")
    if name not in points.names:
        known = list(names(kind))
        listed = f" There are: {', '.join(known)}." if known else ""
        raise HerError(
            f"There is no {kind.replace('_', ' ')} {name}.{nearest(name, known)}{listed} "
            f"For your own, write {KINDS[kind].key or kind}=module:Class."
        )
    return points[name].value
