"""Goals given as sentences, with hindsight instructions (Röder et al. 2022)."""

import itertools
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from her.core.components import Count, NonNegative, Section, Share
from her.core.data import Array, Batch, Episode, Metrics, Observation, State, Step
from her.core.errors import HerError
from her.core.needs import Need
from her.core.observations import Entry
from her.core.spec import EnvSpec
from her.envs.instructions import EVENT, HINDSIGHT, USUAL_KEY, Language, read_language
from her.envs.make import Env
from her.envs.spaces import Keys
from her.nn.encoders import Encoder, make_encoder
from her.replay.buffer import EpisodeBuffer, split_rows
from her.replay.goals import Relabel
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


def _first_success(episode: Episode) -> tuple[float, bool]:
    """Its reward, and whether it ended the episode."""
    t = int(np.argmax(episode.success == 1))
    return float(episode.r[t]), bool(episode.terminated and t == len(episode) - 1)


class LanguageTask(Task):
    """`g` is the instruction, and `ag` is zero except after an event: a step that satisfied
    another sentence than the one given. HEIR takes that sentence from the environment, and HIPSS
    from a model that learns it.

    Such rewards cannot be recomputed. Every success is worth 0, and a relabelled step succeeds
    only at its event. Other steps keep the environment's reward, on a scale where a usual step is
    -1 and the mean success 0. As for other goals, an episode that terminates without success has
    failed for ever.
    """

    class Settings(Section):
        hindsight: Literal["none", "heir", "hipss"] = "heir"
        encoder: Literal["gru", "bag"] = "gru"
        width: Annotated[Count, Field(le=4096)] = 32
        replay_k: NonNegative = 2
        gate: Share = 0.7
        instruction_key: str = USUAL_KEY
        hindsight_key: str = "hindsight_instruction"
        vocabulary: Annotated[list[str], Field(min_length=1)] | None = None
        max_words: Annotated[Count, Field(le=256)] = 16

    # Matching words to objects takes wider networks and more episodes per update than points do.
    defaults = {
        "agent": {"actor_hidden": [128, 128], "critic_hidden": [128, 128], "lr": 1.5e-3},
        "n_batches": 25,
        "n_cycles": 50,
    }
    reward_range = (-np.inf, 0.0)
    metric_critic = True
    needs = frozenset({Need.REPLAY})
    provides = frozenset({Need.SYMMETRIC_REWARD, Need.SENTENCES})

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._hindsight, self._gate = settings.hindsight, settings.gate
        self._encoder, self._width = settings.encoder, settings.width
        self._replay_k = settings.replay_k
        self.stores_env_hindsight = settings.hindsight == "heir"  # otherwise guesses, or nothing
        self.instruction_model: InstructionModel | None = None

    def wrapper(self, env: Env) -> Language:
        self.language = read_language(
            env,
            key=self.settings.instruction_key,
            hindsight_key=self.settings.hindsight_key,
            vocabulary=self.settings.vocabulary,
            max_words=self.settings.max_words,
        )
        return self.language

    def keys(self, given: Keys) -> Keys:
        return replace(given, goal=self.language.key, achieved=HINDSIGHT)

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        steps = context.play.steps
        self._pays_for_success = spec.success_key is None
        if self._pays_for_success and steps.r[~steps.terminated].any():
            raise HerError(
                "task=language needs to know which episodes succeed. Set info['is_success'], or "
                "name a key with env.success_key."
            )
        self._gamma, self._parallel = context.gamma, context.parallel
        self._step_reward = context.parallel.broadcast(float(np.median(context.play.steps.r)))
        # Means over the successful episodes of all ranks, and assumptions until there is one.
        self._successes = 0
        self._success_reward = self._step_reward + 1
        self._ending_share = 1.0  # of successes that end their episode
        spec = replace(spec, vocabulary=self.language.vocabulary, info=(Entry((EVENT,), ()),))
        if self._hindsight == "hipss":
            if spec.observations.images:
                raise HerError("task.hindsight=hipss cannot describe images. Use heir.")
            self.instruction_model = InstructionModel(spec, context.parallel, context.rng)
        return spec

    def encoder(self, goal_width: int) -> Encoder:
        return make_encoder(self._encoder, words=len(self.language.vocabulary), width=self._width)

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        """Without a success key, where only an ending pays, a paid ending is a success."""
        if not self._pays_for_success:
            return step
        paid = step.terminated & (step.r > 0)
        return step._replace(success=np.where(np.isnan(step.success), paid, step.success))

    def observe(self, episodes: list[Episode]) -> None:
        own = [_first_success(episode) for episode in episodes if (episode.success == 1).any()]
        for reward, ended in itertools.chain(*self._parallel.gather(own)):
            self._successes += 1
            self._success_reward += (reward - self._success_reward) / self._successes
            self._ending_share += (ended - self._ending_share) / self._successes
        if self.instruction_model:
            self.instruction_model.learn(episodes)

    def prepare(self, episode: Episode) -> tuple[Episode, Array | bool]:
        ag = episode.ag * self.stores_env_hindsight
        if self.instruction_model and self.instruction_model.accuracy >= self._gate:
            for event in np.flatnonzero(episode.ag.any(axis=1)):
                ag[event] = self.instruction_model.describe([episode.o[: event + 1]])[0]
        ahead = steps_to_event(ag)
        return replace(episode, ag=ag, info=ahead[:, None].astype(float)), False

    def join(self, rows: Array, starts: Array) -> Array:
        """A transition has the last event and any success of its steps, and counts as one step."""
        joined, index = super().join(rows, starts), np.arange(len(rows))
        last_event = np.maximum.accumulate(np.where(rows["ag"].any(axis=1), index, 0))[starts]
        is_new = (last_event > np.roll(starts, 1)) & (joined["t"] > 0)
        joined["ag"][is_new] = rows["ag"][last_event[is_new]]
        joined["success"] = np.maximum.reduceat(rows["success"], starts)
        joined["task_r"] -= (np.diff(starts, append=len(rows)) - 1) * self._step_reward
        for episode in split_rows(joined):
            episode["info"][:-1, 0] = steps_to_event(episode["ag"])
        return joined

    def relabeller(self, default: Relabel) -> Relabel:
        return EventGoals(self._replay_k)

    @property
    def without_hindsight(self) -> str | None:  # type: ignore[override]
        if self._hindsight == "none":
            return "task.hindsight is none"
        return None if self._replay_k else "task.replay_k is 0"

    def score(self, batch: Batch) -> Batch:
        was_success, relabelled = batch.success == 1, batch.relabelled
        won = np.where(relabelled, (batch.ag2 == batch.g).all(axis=1), was_success)
        r = np.where(relabelled & was_success, self._step_reward, batch.r)
        gain = self._success_reward - self._step_reward
        scale = gain if gain > 0 else 1.0  # some environments pay nothing for success
        r = np.where(won, 0.0, (r - self._step_reward) / scale - 1)
        r -= (batch.terminated & ~won) * self._gamma / (1 - self._gamma)
        ends_on_success = self._ending_share >= 0.5
        return replace(batch, r=r, terminated=batch.terminated | (won & ends_on_success))

    def assess(self, episodes: list[Episode]) -> Metrics:
        return self.instruction_model.figures() if self.instruction_model else {}

    def notes(self) -> dict[str, str]:
        return {"hipss/samples": self.instruction_model.samples()} if self.instruction_model else {}

    def state(self) -> State:
        return {
            "rewards": [self._step_reward, self._success_reward],
            "ends_on_success": self._ending_share,
            "successes": self._successes,
            "narrator": self.instruction_model.state() if self.instruction_model else None,
        }

    def load(self, state: State) -> None:
        self._step_reward, self._success_reward = state["rewards"]
        self._ending_share = float(state["ends_on_success"])
        self._successes = state["successes"]
        if self.instruction_model:
            self.instruction_model.load(state["narrator"])
