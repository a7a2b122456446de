"""A guess that training refutes is dropped, and the run recovers."""

import contextlib
import shutil
from dataclasses import replace
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import toys
import yaml
from helpers import QUICK, ROOT, composed, curve, labelled_episode, ok, problem, rows, spawn, train
from helpers import her as command

import her
from her.app.assemble import assemble
from her.core.data import Episodes
from her.nn.waypoints import Waypoints
from her.store.run_folder import RunFolder
from her.system.parallel import Parallel
from her.training.experience import store
from her.training.trials import count_stuck


@pytest.fixture(autouse=True)
def _worlds(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def test_a_servo_is_not_taken_where_actions_are_late():
    late, at_once = (problem(f"worlds:{name}-v0", may_guess=True) for name in ("Late", "Fence"))
    assert late.situation.facts.goals.actions_are_targets
    assert (late.settings.agent.name, at_once.settings.agent.name) == ("ddpg", "servo")


def test_a_planner_is_not_taken_where_the_layout_is_seen_to_change():
    seen, hidden = (problem(f"worlds:{name}-v0", may_guess=True) for name in ("Doors", "Beacon"))
    assert (seen.settings.planner, hidden.settings.planner) == ("none", "graph")


def test_noise_does_not_hide_a_layout_and_is_not_taken_for_one(monkeypatch):
    import worlds

    exact = worlds.Open.observe

    def noisy(self):
        seen = exact(self)
        noise = self.np_random.normal(0, 0.01, len(seen["observation"]))
        return seen | {"observation": seen["observation"] + noise}

    monkeypatch.setattr(worlds.Open, "observe", noisy)
    facts = (problem(f"worlds:{name}-v0").situation.facts for name in ("Doors", "Open"))
    assert [each.goals.layout_changes for each in facts] == [True, False]


@pytest.mark.parametrize(("penalty", "ends"), [(5, False), (0, True), (0, False)])
def test_a_servo_is_dropped_at_the_first_cost_that_random_play_missed(penalty, ends, monkeypatch):
    import worlds

    plain = worlds.Pin.step

    def step(self, action):
        seen, reward, _, *rest = plain(self, action)
        hit = self.np_random_seed >= 2**29 and self.place[0] > 0.3  # not in the probe
        return seen, reward - penalty * hit, bool(ends and hit), *rest

    monkeypatch.setattr(worlds.Pin, "step", step)
    said = ok(command("train", "env.id=worlds:Pin-v0", *QUICK, "steps=600")).stderr
    assert "has agent=servo" in said
    assert ("drops agent=servo" in said) == bool(penalty or ends)


@pytest.mark.parametrize(
    ("before", "now", "stuck"),
    [
        ([8, 8, 8, 9, 9, 9], [8, 8, 8, 1, 1, 1], 3),  # the others' gains hide nothing
        ([13, 13], [9.6, 9.6], 2),
        ([13, 13], [9.4, 9.4], 0),  # from 10 beyond the limit to under 6.5
        ([8, 8, 2, 8], [8, 8, 8, 2], 2),
    ],
)
def test_episodes_are_stuck_if_they_stay_far_from_their_goals(before, now, stuck):
    assert count_stuck(np.array(before), np.array(now), 3) == stuck


@pytest.mark.parametrize(
    ("distances", "dropped_at"),
    [([2.5, 2.4, 1.5, 1.45, 1.1], None), ([2.5, 2.4, 2.3], 2), ([5, 4.9], 1)],
    ids=["stalls and goes on, as on HandReach", "stays just short", "stays far away"],
)
def test_a_servo_that_nearly_succeeds_may_stall_for_one_look(distances, dropped_at):
    """At each look, all episodes start 20 radii from their goals, and end at one distance."""
    trials, memory = trials_of("worlds:Pin-v0"), {}

    def verdict(distance):
        ag = trials.success_radius * np.array([[20, 0], [distance, 0]])
        episodes = [replace(labelled_episode(0, 1), ag=ag, g=np.zeros((1, 2)))] * 40
        return replace(trials, tester=Mock(play=lambda *_: episodes))._servo_fails(memory)

    assert next((i for i, each in enumerate(distances) if verdict(each)), None) == dropped_at


@pytest.mark.learning
@pytest.mark.parametrize(
    ("name", "evidence"),
    [
        ("Forklift", "has stopped getting nearer"),
        ("Belt", "ends where its goal was"),
        ("Pin", None),
    ],
)
def test_a_servo_is_dropped_where_it_stays_just_short_of_success(name, evidence):
    words = f"env.id=worlds:{name}-v0", "steps=12500", "n_cycles=125", "n_confirm_rollouts=0"
    said = ok(command("train", *words, "symmetry=[]")).stderr
    assert "has agent=servo" in said
    assert evidence in said if evidence else "drops" not in said


@pytest.mark.learning
def test_a_servo_that_is_stuck_at_a_fence_gives_way_to_a_critic(caplog):
    result = her.train("worlds:Fence-v0", run_dir="run", steps=40_000, stop_at_success=0.95)
    assert "has stopped getting nearer. So the run drops agent=servo" in caplog.text
    assert result.history[0]["test/success_rate"] < 0.95 <= result.last["test/success_rate"]
    assert [row["env_steps"] for row in rows("run")] == [*range(2500, result.env_steps + 1, 2500)]
    assert isinstance(her.load_run("run").agent, her.ext.DDPG)


@pytest.mark.learning
def test_waypoints_are_dropped_if_they_mislead_unless_the_user_chose_them(monkeypatch):
    import worlds

    monkeypatch.setattr(worlds.Open, "speed", 0.06)
    words = "env.id=worlds:Open-v0", "steps=4000", "symmetry=[]", "n_confirm_rollouts=0"
    monkeypatch.setattr(Waypoints, "place_of", lambda self, waypoint, g: -g)
    assert train("misled", *words)[-1]["test/success_rate"] >= 0.7
    assert train("chosen", *words, "planner=graph")[-1]["test/success_rate"] <= 0.3
    misled, chosen = map(her.load_run, ("misled", "chosen"))
    assert chosen.settings["planner"] == "graph"
    assert (misled.settings["planner"], misled.settings["curriculum"]) == ("none", "none")
    assert misled.policy.module.waypoints is None


class Ripening(toys.Reach):
    """The second entry of a goal counts only far to the right, where random play has not been."""

    def compute_reward(self, a, b, info):
        weights = np.stack([np.ones_like(a[..., 0]), a[..., 0] > 5], axis=-1)
        return (np.linalg.norm((a - b) * weights, axis=-1) < 0.15) - 1.0

    def reset(self, *, seed=None, options=None):
        self.shift = 10.0 * (seed >= 2**29)  # in training and in tests
        seen, info = super().reset(seed=seed)
        return self.shifted(seen), info

    def step(self, action):
        seen, _, *rest = super().step(action)
        seen = self.shifted(seen)
        return seen, self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}), *rest

    def shifted(self, seen):
        return {key: value + np.array([self.shift, 0]) for key, value in seen.items()}


gym.register("Ripening-v0", Ripening, max_episode_steps=20)
SHORT = ["n_cycles=2", "n_batches=250", "batch_size=16", "n_test_rollouts=2", "symmetry=[]"]


def test_lengths_leave_out_the_entries_that_the_reward_ignores():
    goals = problem("Ripening-v0").situation.facts.goals
    assert (goals.ignored_entries, goals.success_radius) == ([1], 0.15)
    assert goals.stride <= 0.2


def trials_of(env_id, **given):
    settings = composed(**{"env.id": env_id, "env.workers": 0} | given)
    return assemble(settings, Parallel(), contextlib.ExitStack()).trials


def test_trials_ignore_the_entries_that_the_settings_in_force_do():
    guessed, dropped = trials_of("Ripening-v0"), trials_of("Ripening-v0", ignored_goal_entries=[])
    assert (guessed.ignored_entries, dropped.ignored_entries) == ([1], [])


@pytest.mark.parametrize(
    ("radius", "limit", "refuted"),
    [(0.15, 1, None), (0.01, 1, "env.action_repeat"), (0.15, 0.1, "env.train_path_length")],
)
def test_held_actions_and_short_episodes_are_dropped_if_they_keep_a_policy_from_its_goals(
    radius, limit, refuted, monkeypatch
):
    """A scripted policy lands on its goal in one step, where it must stay for another."""

    def scripted(seen):
        u = (seen.g - seen.ag) / 0.035
        return limit * u / np.linalg.norm(u, axis=1, keepdims=True).clip(min=1)

    def stays(self):
        return all(np.linalg.norm(x - self.goal) < radius for x in (self.last, self.hand))

    trials = trials_of("flat_toys:FlatSlow-v0")
    algorithm = trials.algorithm
    assert trials.keys[:3] == ["env.goal", "env.action_repeat", "env.train_path_length"]
    monkeypatch.setattr("flat_toys.Slow.succeeds", stays)
    monkeypatch.setattr(algorithm.actor, "greedy", scripted)
    collector = algorithm.learner.collector
    episodes = collector.collect_episodes(lambda seen, slots: scripted(seen), range(12))
    store(Episodes.stack(episodes), algorithm.task, algorithm.buffer, action_repeat=3)
    verdict = trials.look({key: {"due": 0} for key in trials.keys[:3]})
    assert (verdict and verdict[0]) == refuted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("evidence", "key", "value"),
    [
        ("_holding_overshoots", "action_repeat", 1),
        ("_successes_come_late", "train_path_length", None),
    ],
)
def test_a_run_goes_on_without_its_held_actions_or_its_short_episodes(
    evidence, key, value, monkeypatch
):
    monkeypatch.setattr(f"her.training.trials.Trials.{evidence}", lambda *_: "It is so.")
    monkeypatch.setattr("her.training.trials.UPDATES_PER_STEP", 0)
    monkeypatch.setattr("her.training.trials.MIN_UPDATES", 8)
    words = "env.id=flat_toys:FlatSlow-v0", *QUICK, "steps=1000", "run_dir=run"
    assert f"So the run drops env.{key}=" in ok(command("train", *words)).stderr
    run = her.load_run("run")
    assert (run.settings["env"][key], run.history[-1]["env_steps"]) == (value, 1000)
    assert run.settings["gamma"] == pytest.approx(1 - (1 / 60 if value else 3 / 160))


def test_the_curriculum_is_dropped_once_the_object_has_been_at_the_goals():
    trials = replace(trials_of("her/Point-v0"), keys=["curriculum"], success_radius=0.1)
    for place, is_refuted in ((5.0, False), (0.0, True)):
        episode = labelled_episode(0, 20)
        episode = replace(episode, ag=episode.ag * 0 + place, g=episode.g * 0, u=episode.g * 0)
        store(Episodes.stack([episode]), trials.algorithm.task, trials.algorithm.buffer)
        assert bool(trials.look({"curriculum": {"due": 0}})) == is_refuted


@pytest.mark.slow
def test_entries_that_turn_out_to_matter_are_relabelled_again_and_every_resume_is_exact():
    said = ok(command("train", "env.id=Ripening-v0", *SHORT, "steps=1000", "run_dir=whole")).stderr
    assert "has ignored_goal_entries=[1]" in said
    assert "So the run drops ignored_goal_entries=[1]" in said
    with open("whole/decisions.yaml") as file:
        bases = [decision["basis"] for decision in yaml.safe_load(file)["decisions"]]
    assert (bases.count("guess"), bases.count("trial")) == (1, 1)
    ok(command("train", "env.id=Ripening-v0", *SHORT, "steps=200", "run_dir=parts"))
    for steps in (600, 1000):
        ok(command("train", "resume=parts", f"steps={steps}"))
    assert curve("parts") == curve("whole")


def test_a_guess_stays_on_trial_if_the_run_dies_before_its_first_checkpoint(monkeypatch):
    words = "env.id=Ripening-v0", *SHORT, "steps=1000", "n_confirm_rollouts=0", "run_dir=run"
    with monkeypatch.context() as patch:
        patch.setattr("her.training.loop.Loop.run", lambda *_: 1 / 0)
        assert command("train", *words).returncode == 1
    assert "drops ignored_goal_entries" in ok(command("train", "resume=run")).stderr


@pytest.mark.slow
def test_a_run_that_dies_while_it_drops_a_guess_resumes_exactly(monkeypatch):
    words = "env.id=scenes:Toll-v0", *QUICK, "steps=1500"
    write_decisions = RunFolder.write_decisions

    def copy_the_folder(folder, **decided):
        """By now config.yaml has the new settings, and the checkpoint the old ones."""
        if any(decision["basis"] == "trial" for decision in decided["decisions"]):
            shutil.copytree("whole", "killed")
        write_decisions(folder, **decided)

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_decisions", copy_the_folder)
        ok(command("train", *words, "run_dir=whole"))
    assert her.load_run("killed").settings["agent"]["name"] == "servo"
    ok(command("train", "resume=killed"))
    assert curve("killed") == curve("whole")


@pytest.mark.slow
def test_two_ranks_drop_a_guess_together():
    words = "env.id=scenes:Toll-v0", *QUICK, "steps=1500", "run_dir=run"
    result = ok(spawn("train", *words, ranks=2))
    assert result.stderr.count("drops agent=servo") == 1
    assert rows("run")[-1]["env_steps"] == 1500
