"""From `objects` to the entries of each object, and the decisions behind them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from her.core.data import Array, Observation
from her.core.errors import HerError, RewardFailed, describe
from her.core.needs import Need
from her.core.objects import ABSENT, Objects
from her.core.spec import EnvSpec
from her.discovery import objects as search
from her.discovery.movement import TaskScale, is_object
from her.discovery.objects import Groups, ObjectSteps, Path
from her.envs.adapter import Adapter
from her.envs.make import Env
from her.probe.decision import Basis, Decision
from her.probe.object_reward import ObjectReward, axis_radii, shared_tolerances
from her.probe.play import ProbeData
from her.probe.reward import GoalReward
from her.probe.situation import Situation
from her.settings.schema import FOR_OBJECTS
from her.store.datasets import read_dataset
from her.store.ogbench import read_npz

KEY = "objects"
MIN_ENTRIES = 4  # of a goal in which a run looks for objects
STARTS, ROUND, STEPS, MAX_ROUNDS = 100, 10, 40, 15  # resets; episodes of a round, and their steps
HOLD = 4  # steps for which a random action lasts, on average
RECORDED = 100  # episodes of a dataset
AIM = 0.8  # see `Objects.aim`. The margin keeps a placed object placed under noise and nudges
# Settings that name entries of the whole observation or goal.
FOR_THE_WHOLE = "input_entries", "ignored_goal_entries", "env.privileged_keys"


@dataclass(frozen=True)
class Scene:
    """An environment in which to look for objects."""

    run: Situation
    env: Env
    spec: EnvSpec
    probe: ProbeData

    @property
    def reward(self) -> GoalReward:
        assert self.probe.reward
        return GoalReward(self.env, self.spec, self.probe.reward)


class _Outcome(NamedTuple):
    """Of a search."""

    objects: Objects | None
    reason: str
    is_unclear: bool = False  # whether there may be objects that it could not tell apart


def decide(
    scene: Scene, trained: EnvSpec | None, may_guess: bool
) -> tuple[Objects | None, list[Decision]]:
    """`trained` is the spec of a policy that is to go on here, perhaps among more objects."""
    run, spec, given = scene.run, scene.spec, scene.run.settings.objects
    if trained and given == "auto":
        found = trained.objects and _as_trained(scene, trained, trained.objects)
        return found, [_decision(found, "the policy has it", Basis.FACTS)]
    if given == "none" and trained and trained.objects:
        raise HerError("The policy in init_from places objects in turn. Leave objects=none out.")
    if given == "none":
        return None, []
    if given != "auto":
        run.require(KEY, FOR_OBJECTS)
        if reason := _why_whole(run):
            raise HerError(
                f"objects cannot be used: {reason}. Give objects=none, or leave that out."
            )
        found = _search(scene, _checked(given, spec.ag_width)).objects
        return found, _likeness(run, found)
    try:
        why_not = _why_no_search(scene, may_guess)
        found, reason, is_unclear = _Outcome(None, why_not) if why_not else _search(scene)
    except RewardFailed as failure:
        cause = describe(failure.__cause__ or failure)
        advice = f"compute_reward failed in the search for objects: {cause}. Make it take any goal."
        return None, [_decision(None, advice, Basis.GUESS)]
    if is_unclear:
        advice = (
            f"{reason.capitalize()}. If it has several, list them, as in objects=[[0,1],[2,3]]."
        )
        return None, [_decision(None, advice, Basis.GUESS)]
    if not found:
        return None, [_decision(None, reason, Basis.FACTS)]
    if found.radii_are_guessed:
        reason += f" A dense reward shows no tolerance, so it begins at {min(found.radii):.2g}."
    reason += " The policy places them one at a time, unless objects=none."
    return found, [
        replace(_decision(found, reason, Basis.GUESS), on_trial=KEY),
        *_likeness(run, found),
    ]


def _decision(found: Objects | None, reason: str, basis: Basis) -> Decision:
    return Decision({KEY: found.as_setting if found else "none"}, reason, basis)


def _likeness(run: Situation, found: Objects | None) -> list[Decision]:
    if not found or run.settings.objects_alike != "auto":
        return []
    reason = "their entries or their movements differ, so the policy is told which is which"
    reason = "nothing shows that they differ" if found.alike else reason
    return [Decision({"objects_alike": found.alike}, reason, Basis.FACTS)]


def _as_trained(scene: Scene, trained: EnvSpec, objects: Objects) -> Objects:
    if (trained.o_width, trained.ag_width) == (scene.spec.o_width, scene.spec.ag_width):
        radii, are_guessed = _radii(scene, objects.goals)
        return replace(objects, radii=tuple(radii.tolist()), radii_are_guessed=are_guessed)
    found, reason, _ = _search(scene) if scene.probe.reward else _Outcome(None, "")
    if not (found and objects.alike):
        reason = reason if objects.alike else "its own objects were not alike"
        raise HerError(
            f"The policy was trained on {len(objects)} objects, and cannot take the ones here: "
            f"{reason or 'it has no goals'}. Use one like the one it was trained on."
        )
    if (len(found.shared), len(found.own[0])) != (len(objects.shared), len(objects.own[0])):
        raise HerError(
            f"The policy sees {len(objects.own[0])} entries of an object and {len(objects.shared)} "
            f"others. Here, an object has {len(found.own[0])}, and {len(found.shared)} are left. "
            "Entries that never change count as no object's, so leave those out of the observation."
        )
    return replace(found, alike=True, aim=objects.aim, effector=objects.effector)


def _why_whole(run: Situation) -> str | None:
    declared = [key for key in FOR_THE_WHOLE if run.value(key)]
    declared += run.declared_knowledge()
    if declared:
        return f"{declared[0]} is set, which is about the whole goal or observation"
    goals = run.facts.goals
    return None if goals and goals.reward_peaks else "the reward does not peak at the goal"


def _why_no_search(scene: Scene, may_guess: bool) -> str | None:
    run, given = scene.run, scene.run.settings
    if reason := run.why_not(*FOR_OBJECTS, Need.NEW_GOALS, Need.REPLAY_K) or _why_whole(run):
        return reason
    assert scene.probe.reward
    is_named = bool(_named(scene.spec))
    obstacles = {
        "the goal has too few entries for several": not is_named
        and scene.spec.ag_width < MIN_ENTRIES,
        run.why_not(Need.OBJECT): not (run.has(Need.OBJECT) or (is_named and _rests(scene))),
        "this run makes no guesses": not (may_guess and given.fit_defaults),
        "the tolerance changes as an instance gets older": scene.probe.reward.drifts,
        "the run has a planner or a model": given.planner == "graph" or given.model is True,
    }
    return next(filter(obstacles.get, obstacles), None)


def _scale(scene: Scene) -> TaskScale:
    """Nested goals are often fixed, and then give no scale. Their tolerances do."""
    facts, spec = scene.run.facts.goals, scene.spec
    assert facts
    if not _named(spec):
        return facts.scale
    radii = axis_radii(scene.reward, scene.probe.goals[0], spec.goal_spread)
    return replace(facts.scale, radii=np.maximum(radii, facts.scale.radii).tolist())


def _rests(scene: Scene) -> bool:
    return is_object(scene.probe.before.ag, scene.probe.steps.ag, _scale(scene).slowest_move)


def _named(spec: EnvSpec) -> Groups | None:
    """The entries under each key of a nested goal."""
    entries = spec.observations.ag
    names = [entry.path[:2] for entry in entries for _ in range(entry.width)]
    groups = [[i for i, name in enumerate(names) if name == own] for own in dict.fromkeys(names)]
    return groups if len(groups) > 1 else None


def _checked(groups: Groups, width: int) -> Groups:
    if len(groups) < 2 or not all(groups) or sorted(itertools.chain(*groups)) != [*range(width)]:
        raise HerError(
            f"objects must list two or more objects, which together have each of the goal's "
            f"entries 0 to {width - 1} once, as in objects=[[0,1],[2,3]]. For one, give none."
        )
    return groups


def _search(scene: Scene, given: Groups | None = None) -> _Outcome:
    """Play until each object has moved often enough, and say what that showed."""
    scale, spec, adapter = _scale(scene), scene.spec, Adapter(scene.env, scene.spec)
    starts = Observation(*map(np.array, zip(*map(adapter.reset, range(STARTS)), strict=True)))
    linked = shared_tolerances(scene.reward, starts.g[0], spec.goal_spread)
    dataset, paths = scene.run.settings.dataset, list[Path]()
    for more in [_recorded(scene, dataset)] if dataset else _random_rounds(adapter):
        paths += more
        play = ObjectSteps(paths, starts, scale)
        groups = given or _groups(play, spec, linked)
        if groups and min(map(play.touches, groups)) >= search.MANY:
            groups = given or search.matched(play, groups)
            break
    adapter.reset(0)  # compute_reward is called as after a reset
    steps = f"{sum(len(path.u) for path in paths):,} {'recorded' if dataset else 'random'} steps"
    if not groups:
        how = "too seldom, or too little for their noise, to tell objects apart"
        return _Outcome(None, f"in {steps}, some entries of the goal moved {how}", is_unclear=True)
    if not given and len(groups) == 1:
        return _Outcome(None, f"in {steps}, the goal's entries moved as one body")
    is_named = sorted(map(sorted, groups)) == _named(spec)
    if not (given or is_named) and min(map(len, groups)) == 1:
        return _Outcome(None, f"in {steps}, an entry of the goal moved alone, as a heading may")
    found = _objects(scene, play, groups)
    how = "The goal names" if is_named else f"In {steps}, the goal's entries moved as"
    return _Outcome(found, f"{how} {len(groups)} objects.")


def _groups(play: ObjectSteps, spec: EnvSpec, linked: Array) -> Groups | None:
    """The keys of a nested goal are objects, unless a movement or a tolerance spans two of them."""
    moving = search.find_groups(play, linked)
    if not (named := _named(spec)):
        return moving
    key = np.repeat(np.arange(len(named)), [len(group) for group in named])
    seen = ([i for i in group if play.touches([i]) >= search.FEW] for group in moving or [])
    together = [*np.argwhere(linked), *seen]
    return moving if any(len(set(key[entries])) > 1 for entries in together) else named


def _objects(scene: Scene, play: ObjectSteps, groups: Groups) -> Objects:
    width, own = max(map(len, groups)), search.own_entries(play, groups)
    goals = tuple((*group, *[ABSENT] * (width - len(group))) for group in groups)
    radii, are_guessed = _radii(scene, goals)
    alike = scene.run.settings.objects_alike
    shared = sorted(set(range(scene.spec.o_width)).difference(*own))
    effector = search.find_effector(play, groups, shared)
    return Objects(
        goals=goals,
        own=tuple(map(tuple, own)),
        shared=tuple(shared),
        effector=tuple(effector),
        gain=tuple(map(tuple, play.gain([shared[i] for i in effector]).tolist())),
        alike=search.are_alike(play, groups) if alike == "auto" else alike,
        up=tuple(search.upwards(play, groups, radii).tolist()),
        settling=play.settling,
        radii=tuple(radii.tolist()),
        radii_are_guessed=are_guessed,
        aim=AIM,
    )


def _radii(scene: Scene, goals: tuple[tuple[int, ...], ...]) -> tuple[Array, bool]:
    goal = np.append(scene.probe.goals[0], 0)[list(goals[0])]
    return ObjectReward(scene.reward, goals).radii(goal, scene.spec.goal_spread)


def _random_rounds(adapter: Adapter) -> Iterator[Iterable[Path]]:
    for first in range(0, MAX_ROUNDS * ROUND, ROUND):
        yield [_random_path(adapter, seed) for seed in range(first, first + ROUND)]


def _random_path(adapter: Adapter, seed: int) -> Path:
    spec, rng = adapter.spec, adapter.spec.probe_rng(seed)
    length = min(STEPS, spec.horizon)
    u = spec.actions.random(rng, length + 1)[np.cumsum(rng.random(length) < 1 / HOLD)]
    first = adapter.reset(seed)
    o, ag = [first.o], [first.ag]
    for action in u:
        step = adapter.step(action)
        o.append(step.o)
        ag.append(step.ag)
        if step.terminated or step.truncated:
            break
    return Path(np.array(o), np.array(ag), u[: len(o) - 1])


def _recorded(scene: Scene, name: str) -> Iterable[Path]:
    if name.lower().endswith(".npz"):
        episodes, _ = read_npz(name, scene.spec, scene.env, scene.reward)
    else:
        episodes = read_dataset(name, scene.spec, scene.env).episodes
    return [Path(e.o, e.ag, e.u) for e in episodes[:: -(-len(episodes) // RECORDED)]]
