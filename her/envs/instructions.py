"""Environments whose goals are sentences, in the form of goal environments."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from her.core import sentences
from her.core.errors import HerError, nearest
from her.envs.make import Env, clean_stdout
from her.envs.spaces import text_keys

USUAL_KEY = "instruction"
HINDSIGHT = "hindsight_instruction"
EVENT = "_event"  # an entry of `info` that the language task adds for itself
SAMPLED_RESETS = 300  # from which to gather the words of an environment that lists none


@dataclass(frozen=True)
class Language:
    key: str  # of the instruction in the observation
    hindsight_key: str  # of the hindsight instruction in `info`
    vocabulary: tuple[str, ...]
    max_words: int

    def __call__(self, env: Env) -> Env:
        return Instructions(env, self)


class Instructions(gym.Wrapper[Any, Any, Any, Any]):
    """The goal is the instruction, as word indices, and the achieved goal is the sentence that the
    last step satisfied: the environment's hindsight instruction, or zeros if there is none."""

    def __init__(self, env: Env, language: Language) -> None:
        super().__init__(env)
        self._language = language
        words = gym.spaces.Box(0, len(language.vocabulary), (language.max_words,), np.int64)
        assert isinstance(env.observation_space, gym.spaces.Dict)
        self.observation_space = gym.spaces.Dict(
            {**env.observation_space.spaces, language.key: words, HINDSIGHT: words}
        )

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        return self._indexed(observation, None), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        indexed = self._indexed(observation, info.get(self._language.hindsight_key))
        return indexed, reward, terminated, truncated, info

    def _indexed(self, observation: dict[str, Any], hindsight: Any) -> dict[str, Any]:
        key, vocabulary = self._language.key, self._language.vocabulary
        given = {key: observation[key], HINDSIGHT: "" if hindsight is None else hindsight}
        length = self._language.max_words
        return observation | {k: sentences.encode(v, vocabulary, length) for k, v in given.items()}


def read_language(
    env: Env, key: str, hindsight_key: str, vocabulary: list[str] | None, max_words: int
) -> Language:
    """Find an environment's words: from `vocabulary`, from its own list, or by resetting it."""
    space = env.observation_space
    present = list(space.keys()) if isinstance(space, gym.spaces.Dict) else []
    if key == USUAL_KEY and key not in present and len(texts := text_keys(space)) == 1:
        key = texts[0]
    if key not in present or not isinstance(space, gym.spaces.Dict):
        raise HerError(
            f"task=language needs an observation with the key '{key}', and this one has "
            f"{present or 'no keys'}.{nearest(key, present)} Name it with task.instruction_key."
        )
    indexed = space[key].shape is not None
    if space[key].shape == ():
        raise HerError(f"'{key}' is one number. Make it text, or an array of word indices.")
    words = vocabulary or _listed_words(env)
    if words is None and indexed:
        highest = space[key].high if hasattr(space[key], "high") else space[key].nvec - 1  # type: ignore[attr-defined]
        if not np.max(highest) < 1e5:
            raise HerError(f"'{key}' has no usable upper bound. List the words in task.vocabulary.")
        words = [str(index) for index in range(1, int(np.max(highest)) + 1)]
    if words is None:
        with clean_stdout():
            samples = [env.reset(seed=seed)[0][key] for seed in range(SAMPLED_RESETS)]
        words = sorted({word for sample in samples for word in sentences.words_of(sample)})
    words = [word.lower() for word in (words[1:] if words[0] in ("", "<pad>") else words)]
    if not indexed:  # text is split at hyphens too
        words = list(dict.fromkeys(sentences.words_of(" ".join(words))))
    length = int(np.prod(space[key].shape or ())) if indexed else max_words
    return Language(key, hindsight_key, ("", *words), length)


def longest_sentence(env: Env, key: str) -> int:
    """In words, among those with which some episodes begin."""
    with clean_stdout():
        samples = [env.reset(seed=seed)[0][key] for seed in range(SAMPLED_RESETS // 10)]
    return max(len(sentences.words_of(sample)) for sample in samples)


def _listed_words(env: Env) -> list[str] | None:
    if env.has_wrapper_attr("vocabulary"):
        return list(env.get_wrapper_attr("vocabulary"))
    if env.has_wrapper_attr("get_vocab"):  # lanro-gym's convention
        return list(env.get_wrapper_attr("get_vocab")().idx2word.values())
    return None
