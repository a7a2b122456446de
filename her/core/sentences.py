"""Sentences as rows of word indices. Index 0 pads a row, and belongs to no word."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from her.core.data import Array
from her.core.errors import HerError
from her.core.spec import EnvSpec


def words_of(sentence: str) -> list[str]:
    return re.findall(r"\w+", sentence.lower())


def encode(sentence: str | Array, vocabulary: Sequence[str], length: int) -> Array:
    """A row of `length` indices, from text or from indices."""
    if isinstance(sentence, str):
        indices = [_index(word, vocabulary) for word in words_of(sentence)]
    else:
        indices = np.trim_zeros(np.ravel(sentence), "b").tolist()
        if not all(0 <= index < len(vocabulary) for index in indices):
            raise HerError(
                f"The instruction {indices} has a word index outside 0 to {len(vocabulary) - 1}. "
                "List all the words in task.vocabulary."
            )
    if len(indices) > length:
        raise HerError(
            f"The instruction has {len(indices)} words, and the limit is {length}. Shorten it, or "
            "train with a higher task.max_words."
        )
    return np.array(indices + [0] * (length - len(indices)), np.int64)


def decode(indices: Array, vocabulary: Sequence[str]) -> str:
    return " ".join(vocabulary[int(index)] for index in indices if index)


def with_word_indices(
    observation: Mapping[str, Any], spec: EnvSpec, batch: tuple[int, ...]
) -> dict[str, Any]:
    """An observation whose instruction may be text, in the form that `spec` describes."""
    (entry,), (achieved,) = spec.observations.g, spec.observations.ag
    key = str(entry.path[0])
    if key not in observation:
        raise HerError(f"The observation has no '{key}'. Put the sentence under that key.")
    given = observation[key]
    sentences = given if batch and not isinstance(given, str) else [given] * (batch or (1,))[0]
    rows = np.array([encode(sentence, spec.vocabulary, entry.width) for sentence in sentences])
    rows = rows if batch else rows[0]
    return {**observation, key: rows, str(achieved.path[0]): np.zeros_like(rows)}


def _index(word: str, vocabulary: Sequence[str]) -> int:
    if word not in vocabulary:
        raise HerError(
            f"The word '{word}' is unknown. The known words are: {', '.join(vocabulary[1:])}. "
            "Use those, or train with the word in task.vocabulary."
        )
    return vocabulary.index(word)
