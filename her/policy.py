"""A trained policy, apart from all that trained it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from her import storage
from her.core import Array, Observation, State
from her.errors import HerError, nearest
from her.nn.actor import Actor
from her.sentences import with_word_indices

PRETRAINED = Path(__file__).with_name("pretrained")


class Policy:
    """Maps the environment's own observation, single or batched, to an action in its own units."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def __call__(self, observation: Any, skill: int | Array | None = None) -> Array:
        """`skill` chooses among the skills of a policy that `task=diayn` trained."""
        spec = self._actor.spec
        batch = spec.observations.batch_shape(observation)
        if spec.vocabulary and isinstance(observation, Mapping):
            observation = with_word_indices(observation, spec, batch)
        seen = spec.observations.read(observation, batch)
        o, g, ag = (x.reshape(*(batch or (1,)), x.shape[-1]) for x in seen)
        if spec.task_goal_width or skill is not None:
            g = np.hstack([g, self._addition(skill, len(g))])
        u = self._actor.greedy(Observation(o.astype(spec.o_dtype), g, ag))
        return spec.actions.to_env(u if batch else u[0])

    def _addition(self, skill: int | Array | None, rows: int) -> Array:
        """A skill's number becomes one-hot. Floats are what a custom task added to `g`."""
        width, chosen = self._actor.spec.task_goal_width, np.asarray(skill)
        if not width:
            raise HerError("This policy has no skills. Call it without `skill`.")
        if chosen.dtype.kind == "f" and chosen.shape[-1:] == (width,):
            return np.broadcast_to(chosen, (rows, width))
        if chosen.dtype.kind not in "iu" or not np.all((chosen >= 0) & (chosen < width)):
            raise HerError(f"This policy needs a skill from 0 to {width - 1}, and got {skill}.")
        return np.broadcast_to(np.eye(width)[chosen], (rows, width))


def load_policy(
    run: str | os.PathLike[str], checkpoint: str = "best", member: int | None = None
) -> Policy:
    """Load a policy from a run folder, a checkpoint file, or the name of a pretrained one.

    `member` chooses another policy of a population than its best.
    """
    return Policy(load_actor(read_policy(run, checkpoint), member))


def read_policy(run: str | os.PathLike[str], checkpoint: str = "best") -> State:
    path = Path(run).expanduser()
    if checkpoint not in ("best", "latest"):
        raise HerError(f"checkpoint is '{checkpoint}'. It must be best or latest.")
    if path.is_dir():
        path = path / "checkpoints" / f"{checkpoint}.npz"
        if not path.exists() and path.with_stem("latest").exists():
            raise HerError(
                f"There is no {path}, which the first test makes. Use checkpoint=latest."
            )
    elif not path.exists() and str(run) in pretrained_names():
        path = pretrained_path(str(run))
    return storage.load(path, "checkpoint")


def load_actor(saved: State, member: int | None = None) -> Actor:
    try:
        members = saved["members"]
        if member is not None and not 0 <= member < len(members):
            raise HerError(f"There is no member {member}. Choose 0 to {len(members) - 1}.")
        return Actor.from_state(members[saved["best_member"] if member is None else member])
    except (KeyError, TypeError, IndexError, RuntimeError) as error:
        raise HerError("The checkpoint is damaged: it holds no whole policy.") from error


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
