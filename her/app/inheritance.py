"""From the name in `init_from` to all that its source has for a new run."""

import logging
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from her.app.earlier import Origin
from her.app.problem import Problem
from her.app.saved import check_fit
from her.core import registry
from her.core.data import Array, State
from her.core.errors import HerError
from her.core.needs import Need
from her.core.nested import dotted
from her.core.spec import EnvSpec
from her.nn.actor import Actor
from her.nn.privileged import without_privileged
from her.policy import guarding_imports, load_actor, read_policy
from her.probe.decision import Basis, Decision
from her.probe.resolve import applied
from her.replay.buffer import row_type
from her.settings.schema import Settings
from her.store.run_folder import RunFolder
from her.store.segments import dealt_episodes, lost_segments
from her.system.parallel import Parallel
from her.training.fine_tuning import Inheritance

log = logging.getLogger(__name__)

MAX_ROWS = 20_000  # of the source's buffer. Checkpoints hold them for as long as they are used
HOW_IT_ACTS = "env.max_action_change", "env.action_scale", "env.action_repeat", "history"


@dataclass(frozen=True)
class Parent:
    """The policy that `init_from` names. It is read before the probe, which may move a robot."""

    name: str
    saved: State
    actor: Actor

    @property
    def origin(self) -> Origin:
        return Origin(_has_critic(self.saved["settings"]["agent"]["name"]), self.actor.spec)


def read_parent(name: str, trust: bool, parallel: Parallel) -> Parent:
    """Rank 0 alone reads files."""
    saved = parallel.broadcast(read_policy(name) if parallel.rank == 0 else {})
    with guarding_imports(saved, name, trust):
        return Parent(name, saved, load_actor(saved))


def acting_like(parent: Parent, settings: Settings, parallel: Parallel) -> Settings:
    """The policy goes on acting as it did, and the probe acts so too."""
    trained, own = dotted(parent.saved["settings"]), dotted(settings.model_dump(mode="json"))
    differ = (key for key in HOW_IT_ACTS if trained.get(key) not in (None, own[key]))
    values = {key: trained[key] for key in differ if not settings.is_chosen(key)}
    kept = Decision(values, f"{parent.name} has it", Basis.FACTS)
    if values and parallel.rank == 0:
        log.warning("The run keeps %s from %s.", kept.as_typed, parent.name)
    settings, spec = applied(settings, [kept]), parent.actor.spec
    both = {
        "history": (spec.history, settings.history),
        "env.action_repeat": (spec.action_repeat, settings.env.repeat),
    }
    for key, (trained_with, given) in both.items():
        if given != trained_with:
            raise HerError(f"The policy in init_from has {key}={trained_with}. Leave {key} out.")
    return settings


def _has_critic(agent: str) -> bool:
    try:
        return Need.CRITIC in registry.find("agent", agent).provides
    except HerError:  # a plug-in that is not at hand, which its policy does not need
        return True


def read_inheritance(parent: Parent, problem: Problem) -> Inheritance:
    name, saved, parallel = parent.name, parent.saved, problem.parallel
    with guarding_imports(saved, name, problem.settings.trust):
        actor = parent.actor if problem.spec.privileged_width else without_privileged(parent.actor)
    check_fit(actor.spec, problem.spec)
    more = parallel.broadcast(_from_training(name, saved, problem) if parallel.rank == 0 else {})
    return replace(Inheritance(actor), **more)


def _from_training(name: str, policy: State, problem: Problem) -> State:
    """Values and stored rewards mean nothing under another task."""
    path, given = Path(name).expanduser(), problem.settings
    has_latest = RunFolder(path).checkpoint("latest").exists()
    try:
        latest = read_policy(path, "latest") if has_latest else policy
    except HerError as error:
        log.warning("%s The run begins with the best policy alone.", error)
        return {}
    training, trained = latest.get("training"), latest["settings"]
    if not training or trained["task"]["name"] != given.task.name:
        return {}
    own = training["ranks"][0]["algorithm"]
    findings, spec = own.get("search", {}), problem.spec.for_networks
    if EnvSpec.from_state(latest["members"][0]["spec"]).for_networks.o_width != spec.o_width:
        findings = {}  # they name privileged entries that this run lacks
    found = {"planner": own.get("planner", {}), "search": findings}
    if trained["agent"]["name"] == given.agent.name and "buffers" in own:
        found |= {"agent": training["shared"]["agent"], "buffers": own["buffers"]}
    folder = RunFolder(path if has_latest else path.parent.parent)
    return found | {"rows": _latest_rows(folder, training, problem)}


def _latest_rows(folder: RunFolder, training: State, problem: Problem) -> Array | None:
    layout = problem.spec.observations
    if layout.images or "buffer" not in training["ranks"][0]:
        return None
    if lost_segments(folder, training):
        log.warning("%s is not whole, so the run begins without its episodes.", folder.replay)
        return None
    kept, size = deque[Array](), 0
    for _, (rows, _) in dealt_episodes(folder, training, 1, layout):
        kept.append(rows)
        size += len(rows)
        while size > MAX_ROWS and len(kept) > 1:
            size -= len(kept.popleft())
    dtype = row_type(problem.spec.for_networks)
    if not kept or any(kept[0].dtype[name].shape != dtype[name].shape for name in ("o", "info")):
        return None
    return np.concatenate(kept).astype(dtype)
