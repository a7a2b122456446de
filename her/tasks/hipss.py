"""HIPSS (Röder et al. 2022): learning to say what an episode did, from those that succeeded."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from her.core import sentences
from her.core.data import Array, Episode, Metrics, State
from her.core.spec import EnvSpec
from her.nn.actor import load_weights, weights
from her.nn.mlp import MLP
from her.nn.normalizer import Normalizer
from her.nn.optim import Optimizer
from her.system.parallel import Parallel

STATES = 3  # a trajectory is told by this many states, evenly spaced from first to last
WIDTH = 64
BATCH = 64
UPDATES_PER_SUCCESS = 2
HOLD_OUT_EVERY = 5
KEPT = 5000  # successes to train on
JUDGED = 200  # held-out ones to measure on
MIN_JUDGED = 20


class Seq2Seq(nn.Module):
    """A GRU reads states and another writes words. Word 0 starts a sentence and ends it."""

    def __init__(self, state_width: int, words: int) -> None:
        super().__init__()
        self.features = MLP([state_width, 2 * WIDTH, WIDTH], layer_norm=True)
        self.reader = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.embedding = nn.Embedding(words, WIDTH)
        self.writer = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.scores = nn.Linear(2 * WIDTH, words)

    def forward(self, states: Tensor, sentence: Tensor) -> Tensor:
        """Scores [N, L, words] of each word of `sentence` [N, L], given the words before it."""
        story = self.reader(self.features(states))[1]
        written = self.writer(self.embedding(functional.pad(sentence, (1, -1))), story)[0]
        return self.scores(torch.cat([written, story[0, :, None].expand_as(written)], dim=2))

    def write(self, states: Tensor, length: int) -> Tensor:
        """The likeliest word, again and again, through the same `forward` as in training."""
        sentence = torch.zeros(len(states), length, dtype=torch.long)
        going = torch.ones(len(states), dtype=torch.bool)
        for i in range(length):
            sentence[:, i] = self(states, sentence[:, : i + 1])[:, i].argmax(dim=1) * going
            going &= sentence[:, i] > 0
            if not going.any():
                break
        return sentence


class InstructionModel:
    """Trains on four of five successes, from all ranks, and measures itself on the fifth."""

    def __init__(self, spec: EnvSpec, parallel: Parallel, rng: np.random.Generator) -> None:
        self.accuracy = 0.0  # the share of held-out words that it gets right
        self._spec, self._parallel, self._rng = spec, parallel, rng
        self._normalizer = Normalizer(spec.o_width)
        self._model = Seq2Seq(spec.o_width, len(spec.vocabulary))
        self._optimizer = Optimizer(self._model, 2e-3, parallel)
        example = [
            ("states", np.float32, (STATES, spec.o_width)),
            ("words", np.int16, (spec.g_width,)),
        ]
        self._training = self._held_out = np.zeros(0, example)
        self._count = 0

    def learn(self, episodes: list[Episode]) -> None:
        own = [
            (_told(episode.o[: t + 2]), episode.g[t])
            for episode in episodes
            for t in np.flatnonzero(episode.success == 1)[:1]
        ]
        new = np.concatenate(self._parallel.gather(np.array(own, self._training.dtype)))
        held = (self._count + 1 + np.arange(len(new))) % HOLD_OUT_EVERY == 0
        self._count += len(new)
        self._held_out = np.concatenate([self._held_out, new[held]])[-JUDGED:]
        self._training = np.concatenate([self._training, new[~held]])[-KEPT:]
        self._normalizer.update(new[~held]["states"].reshape(-1, self._spec.o_width), Parallel())
        for _ in range(UPDATES_PER_SUCCESS * len(new)):
            batch = self._training[self._rng.integers(len(self._training), size=BATCH)]
            words = torch.from_numpy(batch["words"].astype(np.int64))
            words = words[:, : int((words > 0).sum(dim=1).max()) + 1]
            scores = self._model(self._normalized(batch["states"]), words)
            self._optimizer.minimize(
                functional.cross_entropy(scores.flatten(0, 1), words.flatten())
            )
        if held.any() and len(self._held_out) >= MIN_JUDGED:
            self.accuracy = self.figures()["hipss_word_accuracy"]

    def describe(self, trajectories: list[Array]) -> Array:
        """A sentence for each sequence of observations."""
        return self._write(np.array([_told(o) for o in trajectories]))

    def figures(self) -> Metrics:
        """On held-out successes, writing freely."""
        if not len(self._held_out):
            return {}
        words = self._held_out["words"]
        right = self._write(self._held_out["states"]) == words
        return {
            "hipss_word_accuracy": float(right[words > 0].mean()),
            "hipss_sentence_accuracy": float(right.all(axis=1).mean()),
        }

    def samples(self) -> str:
        latest, vocabulary = self._held_out[-5:], self._spec.vocabulary
        pairs = zip(
            latest["words"], self._write(latest["states"]) if len(latest) else [], strict=True
        )
        texts = ([sentences.decode(words, vocabulary) for words in pair] for pair in pairs)
        return "\n".join(f"told: {told} | wrote: {wrote}" for told, wrote in texts)

    @torch.no_grad()
    def _write(self, states: Array) -> Array:
        return self._model.write(self._normalized(states), self._spec.g_width).numpy()

    def _normalized(self, states: Array) -> Tensor:
        return self._normalizer(torch.from_numpy(states.astype(np.float32)))

    def state(self) -> State:
        return {
            "model": self._optimizer.state(),
            "normalizer": weights(self._normalizer),
            "examples": [self._training, self._held_out],
            "count": self._count,
            "accuracy": self.accuracy,
        }

    def load(self, state: State) -> None:
        self._optimizer.load(state["model"])
        load_weights(self._normalizer, state["normalizer"])
        self._training, self._held_out = state["examples"]
        self._count, self.accuracy = state["count"], state["accuracy"]


def _told(o: Array) -> Array:
    return o[np.linspace(0, len(o) - 1, STATES).round().astype(int)]
