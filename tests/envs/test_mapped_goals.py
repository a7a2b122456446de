"""`env.goal`: goals in observations that do not name them."""

import re
from dataclasses import replace
from types import SimpleNamespace

import flat_toys
import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import yaml
from helpers import (
    QUICK,
    assert_resumes_exactly,
    evaluate,
    labelled_episode,
    ok,
    problem,
    random_episodes,
    refusal,
    rows,
    spawn,
    train,
)
from helpers import her as command

import her
from her.app.assemble import make_algorithm
from her.app.goal_mapping import as_setting
from her.core.data import Episodes, Observation
from her.core.goal_map import GoalMap
from her.core.observations import Entry
from her.envs.mapped_goals import MappedGoals
from her.goals.clipped import Clipped
from her.policy import Policy
from her.probe.radius import RadiusCheck
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.replay.strategies import Future
from her.system.parallel import Parallel
from her.training.experience import store

HAND = {"achieved": [0, 1], "desired": [4, 5]}
PUCK = {"achieved": [2, 3], "desired": [4, 5]}


def read(name, **settings):
    return problem(f"flat_toys:Flat{name}-v0", may_guess=True, **settings)


def named(name):
    return f"env.id=flat_toys:Flat{name}-v0"


@pytest.mark.parametrize(
    ("name", "goals", "hidden"),
    [
        ("Position", HAND, ()),
        ("Sparse", HAND, ()),
        ("Needle", HAND, ()),
        ("Noisy", HAND, ()),
        ("Grid", HAND, ()),
        ("Fingertip", HAND | {"shift": [0, -0.12]}, ()),
        ("Shuffled", {"achieved": [1, 3], "desired": [0, 5]}, ()),
        ("Nested", {"achieved": ["robot.hand"], "desired": ["scene.target"]}, ()),
        ("Telltale", {"achieved": [0, 1], "desired": [2, 3]}, (4, 5, 6, 7, 8)),
        ("Offset", {"offset": [2, 3]}, ()),
        ("Push", PUCK, (6, 7)),
        ("NoisyPush", PUCK, (6, 7)),
        ("PushByOffsets", {"offset": [4, 5]}, (2, 3)),
    ],
)
def test_goals_are_found(name, goals, hidden):
    mapping = read(name).spec.goal_map
    radius = pytest.approx(getattr(flat_toys, name).radius, rel=0.2)
    assert (as_setting(mapping), mapping.hidden) == (goals | {"radius": radius}, hidden)


def test_an_earlier_frame_gives_speeds_and_is_never_the_achieved_goal():
    mapping = read("Lagging").spec.goal_map
    assert (mapping.achieved, mapping.previous) == ((0, 1), ((0, 2), (1, 3)))


@pytest.mark.parametrize(
    "name", ["Constants", "Lured", "Door", "Spring", "OwnFrame", "Repelled", "Sideways"]
)
def test_no_goals_are_invented(name):
    found = read(name)
    assert (found.settings.env.goal, found.spec.g_width) == ("none", 0)


def test_a_reward_with_penalties_is_kept():
    found = read("Hazard")
    (decision,) = [made for made in found.decisions if "env.goal" in made.values]
    assert found.settings.env.goal == "none"
    assert "penalties, which 'env.goal={achieved:[0,1],desired:[4,5]" in decision.reason


def test_a_passing_success_does_not_count_where_chance_gives_it():
    assert read("Upright", **{"env.goal": "none"}).settings.env.success_at == "last"


def test_a_robot_that_was_not_declared_is_spared_the_search_for_hidden_entries():
    with pytest.raises(her.HerError, match="abrupt random actions"):
        read("OnePort", **{"env.goal": HAND | {"radius": 0.15}})
    assert flat_toys.OnePort.taken < 200


def test_a_policy_holds_no_action_into_the_next_episode():
    found = read("Slow")
    policy, near = Policy(make_algorithm(found).actor), np.array([0, 0, 0, 0, 0.5, 0.5])
    assert found.spec.action_repeat > 2
    first, held, new = (policy(seen).tolist() for seen in (near, near + 0.01, -near))
    assert first == held != new


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "Swimmer-v5", "her/Point-v0"])
def test_without_a_success_flag_or_with_a_goal_dictionary_nothing_is_searched(env_id, monkeypatch):
    monkeypatch.delattr("her.probe.flat_play.FlatPlayer.play_round")
    given = problem(env_id, may_guess=True).settings.env
    assert (given.goal, given.action_repeat, given.success_at) == ("none", 1, "last")


@pytest.mark.parametrize(
    "setting",
    [{"env.goal": "none"}, {"fit_defaults": False}, {"replay_k": 0}, {"input_entries": [0, 4]}],
)
def test_settings_that_keep_the_observation_as_it_is(setting):
    assert read("Position", **setting).spec.goal_map is None


def test_a_mapping_splits_an_observation_and_joins_it_again():
    mapping = GoalMap(
        (Entry((), (5,)),), achieved=(1,), desired=(2,), shift=(0.5,), previous=((0, 3),)
    )
    full = replace(mapping, hidden=(4,), effector=(0,))
    seen = full.split(full.flat(np.array([10, 7, 3, 9, 4]), {}))
    assert {key: x.tolist() for key, x in seen.items()} == {
        "observation": [10, 7, 0, 1, 0, 3],
        "achieved_goal": [7.5],
        "desired_goal": [3],
    }
    o, ag, g = (x[None] for x in mapping.split(np.array([10, 7, 3, 9, 4, 0])).values())
    assert mapping.joined(o, g, ag).tolist() == [[10, 7, 3, 9, 4]]


@pytest.mark.parametrize(
    ("name", "goal"),
    [
        ("Telltale", "auto"),
        ("Offset", "auto"),
        ("Push", PUCK),
        ("PushByOffsets", {"offset": [4, 5]}),
        ("InInfo", {"achieved": [0, 1], "desired": "info.goal"}),
    ],
)
def test_a_relabelled_transition_is_the_one_that_the_environment_gives_for_that_goal(name, goal):
    goal = goal if goal == "auto" else goal | {"radius": 0.15}
    found = read(name, **{"env.goal": goal, "symmetry": []})
    found.env.goal_radius = 0.15
    algorithm, mapping, rng = make_algorithm(found), found.spec.goal_map, np.random.default_rng(0)
    seeds = np.arange(12)
    act = lambda seen, slots: found.spec.actions.random(rng, len(slots))  # noqa: E731
    episodes = found.collector(found.pool(1, workers=0)).collect_episodes(act, seeds)
    store(Episodes.stack(episodes), found.task, algorithm.buffer)
    hindsight = Hindsight(Future(Future.Settings()), replay_k=10**6)
    sampler = Sampler(relabel=hindsight, score=found.task.score, gamma=0.9, spec=found.spec)
    batch, _ = sampler(algorithm.buffer, 60, rng)
    assert batch.relabelled.all()
    assert set(batch.r) == {0, -1}

    env, inputs = MappedGoals(gym.make(f"Flat{name}-v0"), mapping), algorithm.actor.inputs
    actions = np.array([episode.u for episode in episodes])
    for i in range(60):
        ((seed, t),) = np.argwhere((actions == batch.u[i]).all(axis=2))
        env.reset(seed=int(seed))
        goal = env.unwrapped.goal - batch.g[i] if mapping.is_offset else batch.g[i]
        seen = [env.reset(seed=int(seed), options={"goal": goal})[0]]
        for u in actions[seed, : t + 1]:
            observation, *_, info = env.step(u)
            seen.append(observation)
        true = [found.spec.observations.read(x) for x in seen[-2:]]
        replayed = [(batch.o[i], batch.g[i], batch.ag[i]), (batch.o2[i], batch.g[i], batch.ag2[i])]
        true, replayed = (
            Observation(*map(np.array, zip(*x, strict=True))) for x in (true, replayed)
        )
        assert inputs.raw(replayed) == pytest.approx(inputs.raw(true), abs=1e-6)
        assert batch.r[i] == info["is_success"] - 1


def test_the_curriculum_clips_a_goal_to_what_has_been_achieved():
    seen = {100: [[0, 0], [1, 0]], 3000: [[0, 0], [2, 0.5]]}
    context = SimpleNamespace(
        rng=np.random.default_rng(0), achieved_goals=lambda n: np.array(seen[n])
    )
    real = np.tile([1.5, 3.0], (20, 1))
    goals = Clipped(Clipped.Settings(), context).goals(Observation(real, real, real))
    assert np.unique(goals, axis=0).tolist() == [[1, 0], [1.5, 0.5]]


def test_the_environments_own_reward_is_logged():
    (episode,) = random_episodes(read("Position"), 1)
    distances = np.linalg.norm(episode.ag[1:] - episode.g, axis=1)
    assert episode.r == pytest.approx(-distances - 0.1 * (episode.u**2).sum(axis=1))


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("{achieved:[0,1],desired:[4,5]}", "env.goal.radius is missing"),
        ("{achieved:[0,1],desired:[4],radius:1}", "desired has 1 entries, and the achieved goal 2"),
        ("{achieved:[0,1],radius:1}", "desired has 0 entries"),
        ("{achieved:[0,6],desired:[4,5],radius:1}", "names 6, and there are these arrays"),
        ("{achieved:[0,1],desired:info.goal,radius:1}", "with their sizes: observation (6)."),
        ("{achieved:[0,1],desired:[1,2],radius:1}", "an entry in both"),
        ("{achieved:[0,0],desired:[4,5],radius:1}", "twice"),
        ("{achieved:[0,1],offset:[4,5],radius:1}", "Give one form"),
        ("{offset:[4,5],radius:0}", "must be greater than 0"),
        ("{offset:[4,5],radius:1} env.real=true", "env.goal.hidden=[]"),
        ("{offset:[4,5],radius:1} env.vector=true", "cannot be used with a VectorEnv"),
        ("{offset:[4,5],radius:1} planner=graph", "shows only the way to its goal"),
        ("{offset:[4,5],radius:1} curriculum=omega", "shows only the way to its goal"),
        ("yes", "'auto' or 'none'"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(goal, message):
    assert message in refusal(command("train", named("Position"), *f"env.goal={goal}".split()))


@pytest.mark.parametrize(
    ("name", "why", "mapping"),
    [
        ("NoFlag", "reports no success", "{achieved:[0,1],desired:[4,5],radius:0.21}"),
        ("InInfo", "would need info", "{achieved:[0,1],desired:[info.goal],radius:0.14}"),
    ],
)
def test_check_prints_a_mapping_that_a_run_does_not_take(name, why, mapping):
    said = ok(command("check", named(name))).stdout
    assert why in said
    assert "env.goal=none" in said
    assert re.search("give 'env.goal=(.*)'", said)[1] == mapping
    assert train("run", named(name), f"env.goal={mapping}", *QUICK, "steps=100")
    assert her.load_policy("run").module.spec.g_width == 2


@pytest.mark.parametrize(
    ("name", "goal", "inputs"),
    [
        ("Push", "auto", ["observation"]),
        ("Fingertip", "auto", ["observation"]),
        ("Offset", "auto", ["observation"]),
        ("Nested", "auto", ["robot.hand", "scene.lamp", "scene.target"]),
        ("InInfo", "{achieved:[0,1],desired:info.goal,radius:0.15}", ["observation", "info.goal"]),
    ],
)
@pytest.mark.slow
def test_a_policy_and_its_onnx_file_take_the_environments_own_observation(name, goal, inputs):
    train("run", named(name), f"env.goal={goal}", *QUICK, "steps=200")
    policy, env = her.load_policy("run"), gym.make(f"Flat{name}-v0")
    spec = policy.module.spec
    seen = spec.observations.read(MappedGoals(env, spec.goal_map).reset(seed=5)[0])
    expected = policy.module.greedy(Observation(*(x[None] for x in seen)))[0]
    observation, info = env.reset(seed=5)
    if spec.goal_map.info:
        with pytest.raises(her.HerError, match=r"policy\(observation, info=info\)"):
            policy(observation)
        policy(observation, info=info)
    assert policy(observation) == pytest.approx(expected, abs=1e-6)

    assert ", ".join(inputs) in ok(command("export", "run", "--out", "policy.onnx")).stdout
    arrays = [entry.find(observation) for entry in spec.goal_map.observation] + [info.get("goal")]
    given = {key: x[None] for key, x in zip(inputs, arrays, strict=False)}
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, given)
    assert actions[0] == pytest.approx(expected, abs=1e-5)
    assert "env.goal maps its goals" in refusal(command("export", "run", "--out", "policy.c"))


def test_a_policy_holds_the_actions_that_its_run_chose_to_repeat():
    for folder, more in {"chosen": [], "given": ["env.action_repeat=3"]}.items():
        train(folder, named("Slow"), *QUICK, *more, "steps=200")
    chosen, given = map(her.load_policy, ("chosen", "given"))
    assert (chosen.module.spec.action_repeat, chosen.action_repeat, given.action_repeat) == (
        3,
        1,
        3,
    )
    observations = np.random.default_rng(0).uniform(-0.05, 0.05, (7, 6))
    decided = np.array([her.load_policy("chosen")(o) for o in observations[::3]])
    assert np.array_equal([chosen(o) for o in observations], decided.repeat(3, axis=0)[:7])
    assert len(np.unique([given(o) for o in observations], axis=0)) == 7


def test_where_any_step_counts_a_test_episode_ends_with_its_first_success():
    def towards_the_goal(seen, slots):
        return np.clip(30 * (seen.g - seen.ag), -1, 1) / 3

    lengths = {}
    for success_at in ("auto", "last"):
        found = read("Slow", **{"env.success_at": success_at})
        collector = found.test_collector(found.pool(1, workers=0))
        (episode,) = collector.collect_episodes(towards_the_goal, [0])
        lengths[found.settings.env.success_at] = len(episode), int(episode.success.argmax()) + 1
    assert lengths["any"][0] == lengths["any"][1] == lengths["last"][1] < lengths["last"][0] == 400


@pytest.mark.slow
def test_a_mapped_run_resumes_exactly_and_hands_its_mapping_on():
    assert_resumes_exactly(named("Slow"), steps=800)
    assert evaluate("run=whole", "episodes=2", "env.success_at=last")["mean_length"] == 400
    train("tuned", named("Slow"), *QUICK, "init_from=whole", "steps=100")
    source, tuned = (her.load_policy(name).module.spec for name in ("whole", "tuned"))
    assert (tuned.goal_map, tuned.action_repeat, tuned.holds_actions) == (source.goal_map, 3, True)


@pytest.mark.slow
def test_datasets_hold_the_environments_own_observations():
    import minari

    train("run", named("Fingertip"), *QUICK, "steps=200")
    ok(command("dataset", "run=run", "out=own-v0"))
    episode = minari.load_dataset("own-v0")[0]
    hand, goal = episode.observations[1:, :2], episode.observations[1:, 4:]
    assert episode.rewards == pytest.approx(-np.linalg.norm(hand - [0, 0.12] - goal, axis=1))
    mapping = "env.goal={achieved:[0,1],desired:[4,5],radius:0.15}"
    for folder, more in {"plain": [], "mapped": [mapping]}.items():
        train(folder, named("Fingertip"), *QUICK, *more, "demos=own-v0", "steps=100")
    assert [her.load_policy(name).module.spec.g_width for name in ("plain", "mapped")] == [0, 2]


def checked(*outcomes):
    """After episodes that begin 1 from their goals, and come so near, with or without success."""
    mapping = GoalMap((Entry((), (6,)),), achieved=(0,), desired=(4,), radius=0.2, aim=0.5)
    env = MappedGoals(gym.make("FlatPosition-v0"), mapping)
    play = SimpleNamespace(goals=np.ones((1, 1)), starts=np.zeros((1, 1)))
    check = RadiusCheck(env, mapping, play, Parallel())
    check.corrects = True
    for distance, won in outcomes:
        ends = {"ag": np.array([[1.0], [distance]]), "g": np.zeros((1, 1))}
        check.observe([replace(labelled_episode(0, 1), success=np.array([won]), **ends)])
    assert env.goal_radius == check.radius / 2
    return check


@pytest.mark.parametrize(
    ("outcomes", "radius"),
    [
        ([(0.9, 0)] * 50, 0.2),
        ([(0.1, 0)] * 2, 0.2),
        ([(0.1, 0)] * 3, 0.09),
        ([(0.3, 1)] * 3, 0.3),
        ([(0.19, 1)] * 9 + [(0.55, 1)], 0.2),  # one wrong flag
        ([(0.02, 1)] * 3 + [(0.03, 0)] * 3, 0.027),
    ],
)
def test_the_radius_follows_the_flag(outcomes, radius):
    check = checked(*outcomes)
    assert (check.radius, check.objection) == (pytest.approx(radius), None)


def test_the_flag_can_refute_a_mapping():
    assert not checked(*[(0.01, 0)] * 19).objection
    assert not checked(*[(0.01, 0), (0.01, 1)] * 30).objection
    assert (
        "20 came within 0.05 of the mapped goal and failed" in checked(*[(0.01, 0)] * 20).objection
    )
    assert "10 succeeded over 0.6 away" in checked(*[(0.8, 1)] * 10).objection


def test_training_corrects_a_guessed_radius_and_keeps_a_given_one():
    words = named("Lenient"), *QUICK, "steps=2400", "n_cycles=48", "symmetry=[]", "guide=null"
    assert train("found", *words)[-1]["test/goal_radius"] == pytest.approx(0.135, abs=0.03)
    assert her.load_policy("found").module.spec.goal_map.radius < 0.1
    goal = "env.goal={achieved:[2,3],desired:[4,5],radius:0.05}"
    said = ok(command("train", *words, goal, "run_dir=given")).stderr
    assert "env.goal.radius is 0.05, and the environment's successes suggest 0.1" in said
    assert rows("given")[-1]["test/goal_radius"] == 0.05


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_refuted_mapping_gives_way_to_the_environments_own_reward(ranks):
    words = "train", named("Misleading"), *QUICK, "steps=1600", "run_dir=run"
    said = ok(spawn(*words, ranks=2) if ranks > 1 else command(*words)).stderr
    assert re.search(r"away from the mapped goal. So the run drops env.goal=.* learns anew", said)
    assert [row["env_steps"] for row in rows("run")] == [*range(100 * ranks, 1601, 100 * ranks)]
    assert her.load_policy("run").module.spec.g_width == 0
    ok(command("train", "resume=run", "steps=1700"))
    with open("run/config.yaml") as file:
        stored = yaml.safe_load(file)
    assert (stored["env"]["goal"], stored["agent"]["critic"]) == ("none", "mlp")


@pytest.mark.learning
@pytest.mark.parametrize("name", ["Sparse", "Offset"])
def test_a_flat_environment_is_learned_from_its_id_and_its_policy_works_in_a_plain_loop(name):
    train("run", named(name), "steps=2500")
    policy, env, won = her.load_policy("run"), gym.make(f"Flat{name}-v0"), 0
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        for _ in range(40):
            observation, *_, info = env.step(policy(observation))
        won += info["is_success"]
    assert won >= 16


@pytest.mark.learning
def test_without_the_mapping_a_sparse_reward_is_not_learned_as_soon():
    words = "steps=2500", "n_cycles=50", "n_confirm_rollouts=0", "n_test_rollouts=100"
    assert train("run", named("Sparse"), "env.goal=none", *words)[-1]["test/success_rate"] <= 0.6
