"""Following a tolerance that changes as training's instances get older.

Relabelling and tests have instances of their own, which would stay young. Once training's are seen
to judge success differently, all get the age of its first. Until then, nothing is touched.
"""

import logging
from functools import partial

from her.core.components import Component
from her.core.data import State
from her.core.errors import HerError
from her.envs.age import Age, read_numbers, set_numbers
from her.envs.make import Env
from her.envs.pool import Pool
from her.probe.estimates import GoalInference
from her.probe.play import ProbeData
from her.probe.reward_probe import around_the_edge, same_tolerance
from her.system.parallel import Parallel

log = logging.getLogger(__name__)

FOLLOWING = (
    "The tolerance of success seems to change as an instance of the environment gets older. "
    "Relabelling and tests follow training's, and best.npz is the latest policy."
)
CANNOT_FOLLOW = (
    "The reward drifts: success is judged differently as an instance gets older, and tests "
    "cannot follow that here. They can for single environments that keep their tolerance in plain "
    "numbers, with an agent that has a replay buffer. Otherwise fix the tolerance through "
    "env.kwargs, and tighten it between runs with init_from."
)


class Ageing(Component):
    def __init__(
        self,
        age: Age,
        pool: Pool,
        env: Env,
        inferred: GoalInference,
        play: ProbeData,
        parallel: Parallel,
    ) -> None:
        """`age` is kept up to date, and is empty until it is followed. `env` is relabelling's."""
        self._age, self._pool, self._env = age, pool, env
        self._inferred, self._play, self._parallel = inferred, play, parallel
        self._young: Age | None = None
        self._tried: set[str] = set()

    def update(self) -> None:
        """All ranks call this together, after each cycle."""
        inferred = self._inferred
        if self._young is None:
            self._young = self._pool.call(0, read_numbers) or {}
            if not self._age:  # nothing has been seen to change yet
                return
        if not (self._age or inferred.profile.drifts or inferred.disputes or inferred.is_stricter):
            return
        age = self._parallel.broadcast(self._age_to_follow() if self._parallel.rank == 0 else {})
        if age and not self._age and self._parallel.rank == 0 and not inferred.profile.drifts:
            log.warning(FOLLOWING)
        self._follow(age)

    def _age_to_follow(self) -> Age:
        if self._pool.steps_together:  # its members cannot be given an age one by one
            if not self._agree():
                raise HerError(CANNOT_FOLLOW)
            return {}
        young, now = self._young or {}, self._pool.call(0, read_numbers) or {}
        # An integer that never changes may be a handle of the instance's own.
        known = young | {k: v for k, v in read_numbers(self._env).items() if isinstance(v, float)}
        age = {k: v for k, v in now.items() if k in self._age or known.get(k, v) != v}
        if not self._agree():
            set_numbers(self._env, age)
            if not self._agree():
                raise HerError(CANNOT_FOLLOW)
            return age
        is_needed = self._age or self._inferred.profile.drifts
        return age if is_needed or (self._inferred.is_stricter and self._lasts(age)) else {}

    def _agree(self) -> bool:
        """Whether training's instance scores goals as relabelling's does."""
        reward = self._inferred.reward
        pairs = around_the_edge(reward, self._play)
        compare = partial(same_tolerance, self._play.spec, reward.profile, pairs, reward(*pairs))
        answer = self._pool.call(0, compare)  # None if the pool cannot be asked
        return not reward.profile.drifts if answer is None else answer

    def _lasts(self, age: Age) -> bool:
        """Whether anything of `age` outlasts a reset. Each number is tried once."""
        if age.keys() <= self._tried or not self._play.is_seeded:
            return False
        self._tried |= age.keys()
        before = self._after_reset({})
        return self._after_reset(age) != before

    def _after_reset(self, age: Age) -> Age:
        set_numbers(self._env, age)
        self._env.reset(seed=0)
        return read_numbers(self._env)

    def _follow(self, age: Age) -> None:
        if age:
            self._age.update(age)
            self._after_reset(age)
            self._inferred.follows_training = True

    def state(self) -> State:
        return dict(self._age)

    def load(self, state: State) -> None:
        self._follow(state)
        for slot in range(len(self._pool)) if state else ():
            self._pool.call(slot, partial(set_numbers, age=state))
