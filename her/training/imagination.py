"""Learning from imagined steps: episodes in a model of the dynamics, from stored states.

This is Dyna (Sutton 1991), with the branched episodes of Janner et al. 2019.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from her.agents.base import Agent
from her.core.components import Component
from her.core.data import Array, Batch, Episodes, Observation, State
from her.discovery.dynamics import Dynamics, ModelInputs, ModelOutputs
from her.discovery.movement import TaskScale
from her.discovery.search import FIRST, MAX_ROWS, MIN_ROWS
from her.discovery.steps import Steps, windows
from her.replay.buffer import EpisodeBuffer, to_rows
from her.replay.sampler import transitions
from her.tasks.goal import GoalTask
from her.training.experience import Source

MAX_SHARE = 0.9  # of a batch, for a model without error
USELESS = 0.9  # the `error` at which that share has fallen to nothing
MEMORY = 1000  # steps over which `error` forgets
LENGTH = 20  # steps of an imagined episode
REUSE = 8  # the number of times that an imagined step is sampled, on average
NOISE, RANDOM = 0.3, 0.2  # exploration: the deviation of noise, and the share of random actions
# A fit is one update of the model, on ROWS rows over all ranks.
FIRST_FITS, UPDATES_PER_FIT, ROWS, FITS_AT_ONCE = 700, 5, 256, 50


class Imagination(Component):
    """Keeps a model fitted to the real steps, and gives some rows of each batch to imagined ones.

    The better the model predicts new steps, the more rows it gets. It is made anew whenever the
    steps have doubled. Imagined episodes serve one cycle, and are not saved.
    """

    _model: Dynamics | None
    _due: int  # the steps at which the model is next made
    _judged: int  # the buffer's rows so far that `error` has taken in
    _errors: list[float]  # fading sums of the distances that were missed, and that were moved

    def __init__(self, agent: Agent, task: GoalTask, scale: TaskScale) -> None:
        self._agent, self._task, self._scale = agent, task, scale
        self._spec, self._rng = agent.context.spec, agent.context.rng
        self._parallel = agent.context.parallel
        self.pause: Callable[[], None] = lambda: None  # called between short pieces of work
        self.load({})

    @property
    def error(self) -> float:
        """How far the model missed the achieved goal's change in the latest steps, before it
        learned from them, as a share of that change. NaN until there has been any.
        """
        missed, moved = self._errors
        return missed / moved if moved else math.nan

    @property
    def share(self) -> float:
        """Of each batch."""
        return MAX_SHARE * (1 - self.error / USELESS) if self.error < USELESS else 0.0

    def mixed(self, sources: list[Source], count: int, env_steps: int) -> list[Source]:
        """The sources of the next `count` batches. All ranks call this together."""
        real, *others = sources
        self._judge(real.buffer)
        if env_steps >= self._due:
            self._renew(real, env_steps)
        if not self._model:
            return sources
        self._fit(self._model, real, math.ceil(count / UPDATES_PER_FIT))
        if not (rows := int(self.share * real.rows)):
            return sources
        buffer = self._imagine(self._model, real, math.ceil(count * rows / (REUSE * LENGTH)))
        imagined = Source(buffer, replace(real.sampler, symmetries=()), rows)
        return [replace(real, rows=real.rows - rows), imagined, *others]

    def _judge(self, buffer: EpisodeBuffer) -> None:
        """Add the steps since the last call to `error`."""
        rows = buffer.newest(int(np.clip(buffer.rows_added - self._judged, 0, MEMORY)))
        self._judged = buffer.rows_added
        if not self._model:
            return
        at = np.flatnonzero(rows["left"] > 0)
        batch = transitions(rows[at], rows[at + 1], rows["g"][at])
        change = batch.ag2 - batch.ag
        predicted = self._model(_states(batch), batch.u)[:, self._spec.o_width : -2]
        own = [len(at), *(np.linalg.norm(x, axis=1).sum() for x in (predicted - change, change))]
        steps, *sums = np.sum(self._parallel.gather(own), axis=0)
        self._errors = (math.exp(-steps / MEMORY) * np.array(self._errors) + sums).tolist()

    def _renew(self, real: Source, env_steps: int) -> None:
        """Rank 0 takes the model's units from the steps of all."""
        parallel = self._parallel
        parts = parallel.gather_to_first(windows(real.buffer, parallel.share(MAX_ROWS), self._rng))
        sample, units = [window for part in parts or () for window in part], None
        if sum(map(len, sample)) >= MIN_ROWS:
            steps = Steps(sample, self._scale)
            units = (
                (ModelInputs.of(steps), ModelOutputs.of(steps)) if steps.goal_moves.any() else None
            )
        if units := parallel.broadcast(units):
            self._model = Dynamics(*units, int(self._rng.integers(2**31)), parallel)
            self._fit(self._model, real, FIRST_FITS)
        self._due = 2 * env_steps if units else env_steps * 5 // 4

    def _fit(self, model: Dynamics, real: Source, fits: int) -> None:
        for left in range(fits, 0, -FITS_AT_ONCE):
            count = min(left, FITS_AT_ONCE)
            n = count * math.ceil(ROWS / self._parallel.size)
            batch = self._transitions(real, self._draw_for_model(real.buffer, n))
            y = batch.o2 - batch.o, batch.ag2 - batch.ag, batch.r - batch.goal_r, batch.crashed
            model.fit(_states(batch), batch.u, np.column_stack(y), count, self.pause)

    def _draw_for_model(self, buffer: EpisodeBuffer, n: int) -> Array:
        """Positions of steps. The rare kinds that matter most get a fixed part of them: half move
        the achieved goal, a sixteenth have a penalty or a bonus, and a sixteenth crash.
        """
        at = buffer.draw(self._rng, n, priority_share=0.5)
        change = buffer.column("ag", at + 1) - buffer.column("ag", at)
        moving = at[(np.abs(change) > self._scale.slowest_move).any(axis=1)]
        with_extra = at[buffer.column("task_r", at) != buffer.column("goal_r", at)]
        crashing = at[buffer.column("crashed", at)]
        for part, kind in ((at[::2], moving), (at[1::16], with_extra), (at[3::16], crashing)):
            part[:] = self._rng.choice(kind, len(part)) if len(kind) else part
        return at

    def _transitions(self, real: Source, at: Array) -> Batch:
        """Stored ones, with the desired goals of others, and transformed by the symmetries."""
        buffer, rng = real.buffer, self._rng
        g = buffer.column("g", buffer.draw(rng, len(at)))
        batch = transitions(buffer.rows(at), buffer.rows(at + 1), g)
        for symmetry in real.sampler.symmetries:
            batch = symmetry(batch, rng)
        return batch

    def _imagine(self, model: Dynamics, real: Source, n: int) -> EpisodeBuffer:
        """`n` episodes of the exploring policy. A crash ends one early."""
        spec, rng = self._spec, self._rng
        start = self._transitions(real, real.buffer.draw(rng, n, real.sampler.priority_share))
        states, actions, outcomes = [_states(start)], [], []
        for _ in range(LENGTH):
            self.pause()
            o, ag = np.hsplit(states[-1], [spec.o_width])
            u = self._agent.actor.greedy(Observation(o, start.g, ag))
            u = np.clip(u + NOISE * rng.standard_normal(u.shape), -1, 1)
            u = np.where(rng.random((n, 1)) < RANDOM, spec.actions.random(rng, n), u)
            change, outcome = np.hsplit(model(states[-1], u), [-2])
            states.append(states[-1] + change)
            actions.append(u)
            outcomes.append(outcome)
        o, ag = np.split(np.stack(states, axis=1), [spec.o_width], axis=2)
        extra_reward, crashes = np.stack(outcomes).T
        crashed, zeros = (crashes > 0.5).any(axis=1), np.zeros((n, LENGTH))
        episodes = Episodes(
            o=o,
            ag=ag,
            g=start.g[:, None].repeat(LENGTH, axis=1),
            u=np.stack(actions, axis=1),
            r=extra_reward,
            task_r=extra_reward,  # the task's `score` adds the reward for the goal
            goal_r=zeros,
            success=zeros,
            info=np.zeros((n, LENGTH, 0)),
            terminated=crashed,
            crashed=crashed,
            length=np.where(crashed, (crashes > 0.5).argmax(axis=1) + 1, LENGTH),
        )
        buffer = EpisodeBuffer(real.buffer.dtype, n * (LENGTH + 1))
        buffer.add(to_rows(episodes, buffer.dtype, self._task.priority(episodes)))
        return buffer

    def state(self) -> State:
        model = self._model.state() if self._model else None
        return {"model": model, "due": self._due, "judged": self._judged, "errors": self._errors}

    def load(self, state: State) -> None:
        saved = state.get("model")
        self._model = Dynamics.from_state(saved, self._parallel) if saved else None
        self._due, self._judged = state.get("due", FIRST), state.get("judged", 0)
        self._errors = list(state.get("errors", [0.0, 0.0]))


def _states(batch: Batch) -> Array:
    return np.hstack([batch.o, batch.ag])
