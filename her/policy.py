"""A trained policy, apart from all that trained it."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from her.core.carry import Carry
from her.core.data import Array, Observation, State
from her.core.errors import HerError, nearest
from her.core.frames import Frames
from her.core.imports import importing_only
from her.core.observations import Observations, first_not_finite
from her.core.sentences import with_word_indices
from her.nn.actor import Actor
from her.nn.privileged import without_privileged
from her.store import archive, signatures

PRETRAINED = Path(__file__).with_name("pretrained")


class Policy:
    """Maps the environment's own observation, single or batched, to an action in its own units."""

    def __init__(self, actor: Actor, keeps_moving: bool = False) -> None:
        """`keeps_moving` says whether the robot follows its last action between episodes."""
        self._actor, self._keeps_moving = actor, keeps_moving
        self._info: dict[str, Any] = {}  # the latest value of each key, if the goal is among them
        self._carry = Carry(actor.spec, 0, repeat=1)
        self._first_u: Array | None = None  # from `reset`, until the batch's size is known
        self._goals = np.zeros((0, 0))  # desired and achieved, at the last call

    def reset(self, mask: Array | None = None, last_action: Any = None) -> None:
        """Call this when an episode begins. A policy that remembers earlier steps forgets them.

        For batches, `mask` says in which rows an episode begins.

        Under `env.max_action_change`, the next action is within the bound of `last_action`. As in
        training, that is by default the idle one, or the policy's last if it is a real robot's.
        """
        spec = self._actor.spec
        u = self._as_u(last_action) if last_action is not None and spec.actions.max_change else None
        if u is not None and len(u) > 1:
            self._make_room(len(u))
        mask = np.ones(len(self._carry), bool) if mask is None else np.asarray(mask, bool)
        if len(self._carry) and (spec.observations.images or spec.has_memory or spec.holds_actions):
            if np.shape(mask) != (len(self._carry),):
                raise HerError(f"The mask must have one flag for each of {len(self._carry)} rows.")
            self._carry.begin(mask, self._keeps_moving)
        if u is not None:
            self._carry.took(u[mask] if len(u) > 1 else u, mask[: len(self._carry)])
        self._first_u = u if u is not None and len(u) == 1 else None

    def _as_u(self, action: Any) -> Array:
        actions, given = self._actor.spec.actions, np.asarray(action, float)
        if actions.shape not in (given.shape, given.shape[1:]) or not np.isfinite(given).all():
            raise HerError(f"last_action must be finite, with the shape {actions.shape} per row.")
        return actions.from_env(given.reshape(-1, actions.width), np.inf)

    def _make_room(self, rows: int) -> None:
        if len(self._carry) != rows:
            spec = self._actor.spec
            self._carry = Carry(spec, rows, spec.action_repeat // self.action_repeat)
            if self._first_u is not None:
                self._carry.took(self._first_u, np.arange(rows))
        self._first_u = None

    def __call__(
        self,
        observation: Any,
        skill: int | Array | None = None,
        *,
        info: Mapping[str, Any] | None = None,
    ) -> Array:
        """`skill` chooses among the skills of a policy that `task=diayn` trained.

        `info` is the environment's. It is needed only if `env.goal` names an entry of it.
        """
        spec = self._actor.spec
        self._info |= info or {}
        seen, batch = self.read(observation, skill)
        self._make_room(len(seen.o))
        rows = np.arange(len(seen.o))
        self._end_holds_at_a_leap(seen)
        seen = seen._replace(o=self._carry.stacked(seen.o, rows))
        u = self._carry.act(self._decide, seen, rows)
        return spec.actions.to_env(u if batch else u[0])

    def _end_holds_at_a_leap(self, seen: Observation) -> None:
        """A leap of the goals by over two radii is a new episode, so a caller need not `reset`."""
        spec = self._actor.spec
        if not (spec.holds_actions and spec.goal_map) or spec.has_memory:
            return
        before, self._goals = self._goals, np.hstack([seen.g, seen.ag])
        if before.shape == self._goals.shape:
            leap = np.linalg.norm(self._goals - before, axis=1)
            self._carry.begin(np.flatnonzero(leap > 2 * spec.goal_map.radius))

    def _decide(self, seen: Observation, rows: Array) -> Array:
        if not np.isfinite(u := self._actor.greedy(seen)).all():
            raise HerError("The policy's action is not finite. Look for huge numbers in its input.")
        return u

    @property
    def module(self) -> Actor:
        """The torch module, from rows of flat (o, g, ag) to actions in [-1, 1]."""
        return self._actor

    @property
    def action_repeat(self) -> int:
        """For how many steps the caller is to hold each action, as training and its tests did.

        It is 1 if the run chose to repeat actions, since the policy then holds them itself.
        """
        return 1 if self._actor.spec.holds_actions else self._actor.spec.action_repeat

    def read(
        self, observation: Any, skill: int | Array | None = None
    ) -> tuple[Observation, tuple[int, ...]]:
        """The rows that `module` takes, and the shape of the batch: () for one observation."""
        spec = self._actor.spec
        if mapping := spec.goal_map:
            batch = Observations(mapping.observation).batch_shape(observation)
            observation = mapping.split(mapping.flat(observation, self._info, batch))
        batch = spec.observations.batch_shape(observation)
        if spec.vocabulary and isinstance(observation, Mapping):
            observation = with_word_indices(observation, spec, batch)
        self._frames = Frames()  # of this observation
        seen = spec.observations.read(observation, batch, self._frames)
        o, g, ag = (x.reshape(*(batch or (1,)), x.shape[-1]) for x in seen)
        if spec.task_goal_width or skill is not None:
            g = np.hstack([g, self._addition(skill, len(g))])
        rows = Observation(o.astype(spec.o_dtype), g, ag)
        if not all(np.isfinite(part).all() for part in rows):
            self._check_finite(observation, batch)
        return rows, batch

    def _check_finite(self, observation: Any, batch: tuple[int, ...]) -> None:
        """A goal that is no input of the policy may hold anything."""
        layout, inputs = self._actor.spec.observations, self._actor.inputs
        goals = layout.g + layout.ag * inputs.sees_achieved if inputs.sees_goals else ()
        if place := first_not_finite(layout.o + goals, observation, batch):
            raise HerError(f"The observation has {place}, so there is no action. Check its source.")

    def _addition(self, skill: int | Array | None, rows: int) -> Array:
        """A skill's number becomes one-hot. Floats are what a custom task added to `g`."""
        width, chosen = self._actor.spec.task_goal_width, np.asarray(skill)
        if not width:
            raise HerError("This policy has no skills. Call it without `skill`.")
        if chosen.dtype.kind == "f" and chosen.shape[-1:] == (width,) and np.isfinite(chosen).all():
            return np.broadcast_to(chosen, (rows, width))
        if chosen.dtype.kind not in "iu" or not np.all((chosen >= 0) & (chosen < width)):
            raise HerError(f"This policy needs a skill from 0 to {width - 1}, and got {skill}.")
        return np.broadcast_to(np.eye(width)[chosen], (rows, width))


class PolicyFile(dict[str, Any]):
    """The content of a policy file. A part that is malformed, or needed and missing, is named."""

    def __init__(self, path: Path, content: Any) -> None:
        self.path = path
        if not isinstance(content, dict):
            raise _damaged(self, "it holds no policy")
        super().__init__(content)
        for part in ("settings", "task", "training"):
            if not isinstance(self.get(part, {}), dict):
                raise _damaged(self, f"its part '{part}' is malformed")
        for section in ("env", "agent", "task"):
            values = self["settings"].get(section)
            if not isinstance(values, dict) or not (section == "env" or "name" in values):
                raise _damaged(self, f"its settings for '{section}' are missing or malformed")

    def __missing__(self, part: str) -> NoReturn:
        raise _damaged(self, f"it has no '{part}'")


def load_policy(
    run: str | os.PathLike[str],
    checkpoint: str = "best",
    member: int | None = None,
    *,
    trust: bool = False,
) -> Policy:
    """Load a policy from a run folder, a checkpoint file, or the name of a pretrained one.

    `member` chooses another policy of a population than its best. With `trust`, another
    person's policy may import modules that are not installed.
    """
    saved = read_policy(run, checkpoint)
    with guarding_imports(saved, run, trust):
        actor = without_privileged(load_actor(saved, member)).eval()
    return Policy(actor, keeps_moving=bool(saved["settings"]["env"].get("real")))


def guarding_imports(
    saved: State, name: str | os.PathLike[str], trust: bool
) -> contextlib.AbstractContextManager[None]:
    """Inside the block, a policy file imports only what is installed or signed by this user."""
    return importing_only(signatures.allowed_modules(saved.get(signatures.KEY), trust), str(name))


def read_policy(run: str | os.PathLike[str], checkpoint: str = "best") -> State:
    path = Path(run).expanduser()
    if checkpoint not in ("best", "latest"):
        raise HerError(f"checkpoint is '{checkpoint}'. It must be best or latest.")
    if path.is_dir():
        if not (path / "checkpoints").exists() and (inside := sorted(path.glob("*/checkpoints"))):
            example = inside[0].parent
            raise HerError(f"{path} is a folder of runs. Name one of them, such as {example}.")
        path = path / "checkpoints" / f"{checkpoint}.npz"
        if not path.exists() and path.with_stem("latest").exists():
            raise HerError(
                f"There is no {path}, which the first test makes. Use checkpoint=latest."
            )
    elif not path.exists() and str(run) in pretrained_names():
        path = pretrained_path(str(run))
    elif (
        not path.exists() and "/" not in str(run) and (fix := nearest(str(run), pretrained_names()))
    ):
        raise HerError(f"There is no checkpoint or pretrained policy named {run}.{fix}")
    return PolicyFile(path, archive.load(path, "checkpoint"))


def load_actor(saved: State, member: int | None = None) -> Actor:
    """Only a policy that gives a finite action of the right shape is returned."""
    try:
        members = saved["members"]
        if member is not None and member not in range(len(members)):
            raise HerError(f"There is no member {member!r}. Choose 0 to {len(members) - 1}.")
        state = members[saved["best_member"] if member is None else member]
        for name, values in state["weights"].items():
            if not np.isfinite(values).all():
                raise _damaged(saved, f"its weights hold NaN or infinity, in {name}")
        actor = Actor.from_state(state)
        usable = _is_usable(actor)
    except HerError:
        raise
    except Exception as error:  # any value in the file may be of any type
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise _damaged(saved, f"it holds no whole policy ({cause})") from error
    if not usable:
        raise _damaged(saved, "its policy gives no finite action of the size that it describes")
    return actor


def _is_usable(actor: Actor) -> bool:
    spec, actions = actor.spec, actor.spec.actions
    for entry in spec.observations.o + spec.observations.g + spec.observations.ag:
        entry.unflatten(np.zeros((1, entry.width)))
    if mapping := spec.goal_map:
        spec.observations.read(mapping.split(np.zeros(mapping.width + 1)))
    o, g = np.zeros((1, spec.o_width), spec.o_dtype), np.zeros((1, spec.g_width))
    u = actor.greedy(Observation(o, g, np.zeros((1, spec.ag_width))))
    if actions.classes:
        fits = actor.net.outputs == len(actions.choices)
    else:
        low, high = actions.bounds
        fits = low.shape == high.shape == (actions.width,) and bool((low <= high).all())
    scales = (actor.inputs.normalizer.std > 0).all()
    changes = actions.max_change and actions.max_u_change
    fits = fits and len(changes) in (0, actions.width) and all(change > 0 for change in changes)
    fits = fits and (actor.waypoints is None or actor.waypoints.is_whole())
    return bool(fits and scales and np.isfinite(u).all() and np.isfinite(actions.to_env(u)).all())


def _damaged(saved: State, cause: str) -> HerError:
    name = saved.path if isinstance(saved, PolicyFile) else "The checkpoint"
    return HerError(f"{name} is damaged: {cause}. Restore it from a copy, or use another one.")


def pretrained_names() -> list[str]:
    return sorted(path.stem for path in PRETRAINED.glob("*.npz"))


def pretrained_path(name: str) -> Path:
    names = pretrained_names()
    if name not in names:
        raise HerError(
            f"No pretrained policy is called {name}.{nearest(name, names)} There are: "
            f"{', '.join(names)}."
        )
    return PRETRAINED / f"{name}.npz"
