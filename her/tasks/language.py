"""Goals given as sentences, with hindsight instructions (Röder et al. 2022)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from her.core import Array, Batch, Episode, Metrics, State
from her.envs.instructions import HINDSIGHT, Language
from her.envs.make import Env
from her.envs.spaces import Keys
from her.errors import HerError
from her.nn.encoders import Encoder, make_encoder
from her.replay.buffer import EpisodeBuffer
from her.replay.goals import Relabel
from her.spec import Entry, EnvSpec
from her.tasks.base import Task, TaskContext
from her.tasks.hipss import InstructionModel


@dataclass(frozen=True)
class EventGoals:
    """Replays a share k/(k+1) of the steps before an event with that event's sentence."""

    replay_k: float

    def __call__(
        self, buffer: EpisodeBuffer, positions: Array, rows: Array, rng: np.random.Generator
    ) -> Array:
        g, ahead = rows["g"].copy(), rows["info"][:, 0].astype(np.int64)
        chosen = (ahead > 0) & (rng.random(len(rows)) < self.replay_k / (self.replay_k + 1))
        g[chosen] = buffer.column("ag", positions[chosen] + ahead[chosen])
        return g


def steps_to_event(ag: Array) -> Array:
    """For each step, how many rows ahead the next state with a sentence lies; 0 if none does."""
    events, t = np.flatnonzero(ag.any(axis=1)), np.arange(len(ag) - 1)
    following = np.append(events, 0)[np.searchsorted(events, t, side="right")]
    return np.maximum(following - t, 0)


class LanguageTask(Task):
    """`g` is the instruction, and `ag` is zero except after an event: a step that satisfied
    another sentence than the one given. HEIR takes that sentence from the environment, and HIPSS
    from a model that learns it.

    Such rewards cannot be recomputed. Steps keep the environment's, on a scale where success is 0
    and a usual step -1, and a relabelled step succeeds only at its event. As for other goals, an
    episode that terminates without success has failed for ever.
    """

    reward_range = (-np.inf, 0.0)
    metric_critic = True

    def __init__(
        self,
        read_language: Callable[[Env], Language],
        hindsight: str,
        encoder: str,
        width: int,
        replay_k: float,
        gate: float,
    ) -> None:
        self._read_language, self._hindsight, self._gate = read_language, hindsight, gate
        self._encoder, self._width, self._replay_k = encoder, width, replay_k
        self.instruction_model: InstructionModel | None = None

    def wrapper(self, env: Env) -> Language:
        self.language = self._read_language(env)
        return self.language

    def keys(self, given: Keys) -> Keys:
        return replace(given, goal=self.language.key, achieved=HINDSIGHT)

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        if spec.success_key is None:
            raise HerError(
                "task=language needs to know which episodes succeed. Set info['is_success'], or "
                "name a key with env.success_key."
            )
        self._gamma = context.gamma
        self._step_reward = context.parallel.broadcast(float(np.median(context.play.steps.r)))
        self._success_reward = self._step_reward + 1  # until one is seen
        self._ends_on_success = True
        spec = replace(spec, vocabulary=self.language.vocabulary, info=(Entry(("_event",), ()),))
        if self._hindsight == "hipss":
            self.instruction_model = InstructionModel(spec, context.parallel, context.rng)
        return spec

    def encoder(self, goal_width: int) -> Encoder:
        return make_encoder(self._encoder, words=len(self.language.vocabulary), width=self._width)

    def observe(self, episodes: list[Episode]) -> None:
        for episode in episodes:
            for t in np.flatnonzero(episode.success == 1)[:1]:
                if episode.r[t] > self._step_reward:
                    self._success_reward = float(episode.r[t])
                self._ends_on_success = bool(episode.terminated and t == len(episode) - 1)
        if self.instruction_model:
            self.instruction_model.learn(episodes)

    def prepare(self, episode: Episode) -> tuple[Episode, Array | bool]:
        ag = episode.ag * (self._hindsight == "heir")
        if self.instruction_model and self.instruction_model.accuracy >= self._gate:
            for event in np.flatnonzero(episode.ag.any(axis=1)):
                ag[event] = self.instruction_model.describe([episode.o[: event + 1]])[0]
        ahead = steps_to_event(ag)
        return replace(episode, ag=ag, info=ahead[:, None].astype(float)), False

    def relabeller(self, default: Relabel) -> Relabel:
        return EventGoals(self._replay_k)

    def score(self, batch: Batch) -> Batch:
        was_success, relabelled = batch.success == 1, batch.relabelled
        won = np.where(relabelled, (batch.ag2 == batch.g).all(axis=1), was_success)
        r = np.where(relabelled & was_success, self._step_reward, batch.r)
        r = np.where(relabelled & won, self._success_reward, r)
        r = (r - self._success_reward) / (self._success_reward - self._step_reward)
        r -= (batch.terminated & ~won) * self._gamma / (1 - self._gamma)
        return replace(batch, r=r, terminated=batch.terminated | (won & self._ends_on_success))

    def assess(self, episodes: list[Episode]) -> Metrics:
        return self.instruction_model.figures() if self.instruction_model else {}

    def notes(self) -> dict[str, str]:
        return {"hipss/samples": self.instruction_model.samples()} if self.instruction_model else {}

    def state(self) -> State:
        return {
            "rewards": [self._step_reward, self._success_reward],
            "ends_on_success": self._ends_on_success,
            "narrator": self.instruction_model.state() if self.instruction_model else None,
        }

    def load(self, state: State) -> None:
        self._step_reward, self._success_reward = state["rewards"]
        self._ends_on_success = state["ends_on_success"]
        if self.instruction_model:
            self.instruction_model.load(state["narrator"])
