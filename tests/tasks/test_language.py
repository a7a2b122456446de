from dataclasses import replace

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from helpers import QUICK, batch, evaluate, her, ok, problem, random_episodes, train
from hypothesis import given
from hypothesis import strategies as st

from her import HerError, load_policy
from her.app.assemble import make_algorithm
from her.core import sentences
from her.core.data import Episodes
from her.envs.builtin.language import HELD_OUT
from her.envs.instructions import read_language
from her.envs.make import Registered
from her.nn.encoders import make_encoder
from her.replay.buffer import EpisodeBuffer, row_type
from her.replay.sampler import Sampler
from her.tasks.language import steps_to_event
from her.training.experience import store

ENV = "her/LanguageReach-v0"


@given(st.lists(st.booleans(), min_size=1, max_size=12))
def test_steps_to_event(events):
    ag = np.array([False, *events], float)[:, None]
    expected = [events[t:].index(True) + 1 if any(events[t:]) else 0 for t in range(len(events))]
    assert steps_to_event(ag).tolist() == expected


@pytest.mark.parametrize("kind", ["gru", "bag"])
def test_each_distinct_sentence_is_encoded_once_and_padding_does_not_matter(kind):
    encoder, sizes = make_encoder(kind, words=5, width=8), []
    encoder.embedding.register_forward_hook(lambda _, inputs, out: sizes.append(len(out)))
    words = torch.tensor([[1, 2, 0], [3, 4, 1], [1, 2, 0], [2, 1, 0], [3, 4, 1]])
    encoded = encoder(words.float())
    assert sizes == [3]
    assert torch.allclose(encoded, encoder.encode(words), atol=1e-6)
    assert torch.allclose(encoded[0], encoder.encode(torch.tensor([[1, 2]]))[0], atol=1e-6)
    assert torch.allclose(encoded[0], encoded[3]) == (kind == "bag")


@pytest.mark.parametrize("hindsight", ["heir", "none"])
def test_rewards_by_hand(hindsight):
    """Three steps end on a wrong object. The instruction changes after the first."""
    read = problem(ENV, "language", gamma=0.9, **{"task.hindsight": hindsight, "task.max_words": 4})
    model = random_episodes(read, 1)[0]
    first, second, satisfied = [1, 2, 3, 6], [1, 2, 4, 6], [1, 2, 5, 6]
    episode = replace(
        model,
        **{name: np.zeros((3, getattr(model, name).shape[1])) for name in ("u", "info")},
        **dict.fromkeys(("r", "task_r"), -np.ones(3)),
        o=np.arange(4.0)[:, None] + 0 * model.o[0],
        g=np.array([first, second, second]),
        ag=np.array([[0] * 4] * 3 + [satisfied]),
        success=np.zeros(3),
        terminated=True,
    )
    buffer = EpisodeBuffer(row_type(read.spec), 10)
    store(Episodes.stack([episode]), read.task, buffer)
    sampler = Sampler(read.task.relabeller(None), read.task.score, 0.9)
    drawn, discount = sampler(buffer, 3000, np.random.default_rng(0))
    seen = set(zip(drawn.o[:, 0], drawn.g[:, 2], drawn.r.round(6), discount, strict=True))
    as_played = {(0, 3, -1, 0.9), (1, 4, -1, 0.9), (2, 4, -10, 0)}
    relabelled = {(0, 5, -1, 0.9), (1, 5, -1, 0.9), (2, 5, 0, 0)}
    assert seen == (as_played | relabelled if hindsight == "heir" else as_played)
    assert drawn.relabelled.mean() == pytest.approx(2 / 3 if hindsight == "heir" else 0, abs=0.03)


def test_held_out_pairs_are_never_named_in_training():
    read = problem(ENV, "language")
    named = {
        tuple(sentences.decode(words, read.spec.vocabulary).split()[2:])
        for episode in random_episodes(read, 300)
        for words in (episode.g[0], episode.ag[-1])
    }
    assert len(named - {()}) == 7
    assert not named & set(HELD_OUT)


@pytest.mark.slow
def test_a_loaded_policy_takes_text():
    train("run", "env=language_reach", *QUICK, "steps=200")
    policy, seen = load_policy("run"), Registered(ENV)().reset(seed=0)[0]
    say = lambda sentence: policy(seen | {"instruction": sentence}).tolist()  # noqa: E731
    assert say("Reach the red cube!") == say(np.array([1, 2, 3, 6])) != say("reach the blue cube")
    with pytest.raises(HerError, match=r"'pink' is unknown\. The known words are: reach, the, red"):
        say("reach the pink cube")
    held_out = evaluate("run=run", "env.kwargs.held_out=true")["instructions"]
    assert list(held_out) == ["reach the blue ball", "reach the red cone"]


@pytest.mark.learning
def test_heir_learns_to_read():
    easier = "env=language_reach", "env.kwargs.objects=2", "n_test_rollouts=50"
    train("run", *easier, "stop_at_success=0.85")
    assert evaluate("run=run", "episodes=200")["success_rate"] > 0.75
    assert evaluate("run=run", "episodes=200", "shuffle_instructions=true")["success_rate"] < 0.65


@pytest.mark.learning
def test_hipss_learns_to_name_what_was_touched_and_waits_for_its_gate():
    read = problem(ENV, "language", **{"task.hindsight": "hipss", "task.gate": 0.9})

    def head_for_one(seen, slots):
        offsets = seen.o[:, 2:].reshape(len(slots), 3, 8)[np.arange(len(slots)), slots % 3, :2]
        return offsets / np.abs(offsets).max(axis=1, keepdims=True)

    episodes = read.collector(read.pool(30, 0)).collect_episodes(head_for_one, 2400)
    events = [episode for episode in episodes if episode.ag.any()][:200]
    assert not read.task.prepare(events[0])[0].ag.any()
    for first in range(0, len(episodes), 200):
        read.task.observe(episodes[first : first + 200])
    assert np.mean([np.array_equal(read.task.prepare(e)[0].ag, e.ag) for e in events]) >= 0.9


def test_listed_words_are_split_as_text_is():
    env = problem(ENV, "language").env.unwrapped
    language = read_language(env, "instruction", "", ["go", "Light-blue", "blue"], 4)
    assert language.vocabulary == ("", "go", "light", "blue")


@pytest.mark.parametrize(("strategy", "relabels"), [("future", True), ("none", False)])
def test_no_replay_strategy_means_no_hindsight(strategy, relabels):
    read = problem(ENV, "language", replay_strategy=strategy)
    (source,) = make_algorithm(read)._sources
    store(Episodes.stack(random_episodes(read, 30)), read.task, source.buffer)
    drawn, _ = source.sampler(source.buffer, 500, np.random.default_rng(0))
    assert drawn.relabelled.any() == relabels


def success(model, reward, ends=True):
    """`model`, with a success at its last step."""
    last = np.arange(len(model)) == len(model) - 1
    return replace(model, r=np.where(last, reward, -1.0), success=1.0 * last, terminated=ends)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_the_reward_scale_is_that_of_the_mean_success_in_any_order(order):
    read = problem(ENV, "language")
    model = random_episodes(read, 1)[0]
    episodes = success(model, 1), success(model, 2), success(model, 9, ends=False)
    for i in order:
        read.task.observe([episodes[i]])
        saved, read = read.task.state(), problem(ENV, "language")
        read.task.load(saved)
    # A usual step earns -1 and the mean success 4, so a step of -11 is 2 units worse than usual.
    scored = read.task.score(batch(4, r=[-1.0, -11, 1, 9], success=[0, 0, 1, 1]))
    assert scored.r == pytest.approx([-1, -3, 0, 0])
    assert scored.terminated.tolist() == [False, False, True, True]


def test_a_success_that_earns_no_more_than_a_step_is_still_worth_more():
    read = problem(ENV, "language")
    read.task.observe([success(random_episodes(read, 1)[0], -1)])
    assert read.task.score(batch(2, r=[-1.0, -1], success=[0, 1])).r.tolist() == [-1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("hindsight", ["heir", "hipss"])
def test_an_export_has_the_environments_hindsight_instructions_or_none(hindsight):
    train(
        "run",
        "env=language_reach",
        f"task.hindsight={hindsight}",
        "task.gate=0",
        *QUICK,
        "steps=400",
    )
    note = ok(her("dataset", "run=run", "out=buffer-v0")).stderr
    ok(her("dataset", "run=run", "episodes=30", "random=true", "out=fresh-v0"))

    def events(name):
        """How many hindsight instructions there are. Each must name the object that is nearest."""
        count = 0
        for episode in minari.load_dataset(name):
            assert list(episode.infos) == ["is_success"]
            sentence = episode.observations["hindsight_instruction"][-1]
            objects = episode.observations["observation"][-1, 2:].reshape(3, 8)
            looks = objects[np.linalg.norm(objects[:, :2], axis=1).argmin(), 2:]
            if sentence.any():
                assert sentence[sentence > 0].tolist() == [1, 2, *(3 + np.flatnonzero(looks))]
                count += 1
        return count

    assert events("fresh-v0") > 0
    assert (events("buffer-v0") > 0) == (hindsight == "heir")
    assert ("the dataset has none" in note) == (hindsight == "hipss")


@pytest.mark.parametrize("task", [[], ["task=language"]])
def test_a_babyai_id_trains_without_settings_and_its_policy_takes_its_observation(task):
    words = "env.id=minigrid:BabyAI-GoToObj-v0", *task, *QUICK, "steps=200"
    assert train("run", *words)[-1]["test/success_rate"] >= 0  # it is defined
    policy, env = load_policy("run"), gym.make("BabyAI-GoToObj-v0")
    assert {"go", "ball", "purple"} < set(policy.module.spec.vocabulary)
    assert env.action_space.contains(policy(env.reset(seed=0)[0]))
    ok(her("train", "resume=run", "steps=300"))


def test_without_a_success_key_an_ending_that_pays_is_a_success():
    episodes = random_episodes(problem("minigrid:MiniGrid-Fetch-5x5-N2-v0"), 20)
    outcomes = {(e.terminated, bool(e.r[-1] > 0), e.success[-1]) for e in episodes}
    assert {(True, True, 1), (True, False, 0)} <= outcomes
    assert outcomes <= {(True, True, 1), (True, False, 0), (False, False, 0)}
