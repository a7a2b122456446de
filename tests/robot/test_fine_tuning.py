"""`init_from` takes what its source has, and keeps the skill."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import toys
from helpers import (
    LABELLED,
    QUICK,
    batch,
    curve,
    her,
    labelled_episode,
    ok,
    train,
    train_each,
)

from her import load_policy, load_run
from her.policy import read_policy
from her.replay.buffer import EpisodeBuffer, row_type, to_rows
from her.store import archive
from her.training import fine_tuning
from her.training.experience import Source
from her.training.fine_tuning_evidence import critic_skill

PLACES = np.random.default_rng(0).uniform(-0.8, 0.8, (2, 200, 2))
SEEN = {"observation": PLACES[0], "achieved_goal": PLACES[0], "desired_goal": PLACES[1]}
POINT = "env=point", *QUICK
FROZEN = *POINT, "steps=100", "agent.lr=1e-12"


def own_state(run):
    return read_policy(run, "latest")["training"]["ranks"][0]["algorithm"]


def values(run):
    return load_run(run).q(SEEN, np.zeros((200, 2)))


def test_a_run_gives_its_critic_and_episodes_and_a_bare_policy_neither():
    train("source", *POINT, "steps=600", "n_batches=40", "seed=1")
    train("heir", *FROZEN, "init_from=source")
    train("bare", *FROZEN, "init_from=source/checkpoints/best.npz")
    heir, bare = (np.abs(values(run) - values("source")).mean() for run in ("heir", "bare"))
    assert heir < 0.2 * bare
    old = own_state("heir")["fine_tuning"]["rows"]
    episodes = load_run("source").episodes()
    assert np.array_equal(old["o"], np.vstack([episode.o for episode in episodes]))
    assert sum(map(len, load_run("heir").episodes())) <= 100  # its own buffer has only its own
    assert own_state("bare")["fine_tuning"]["rows"] is None
    assert [bool(own_state(run)["fine_tuning"]["anchor"]) for run in ("heir", "bare")] == [0, 1]


def test_a_sensors_noise_does_not_change_the_policys_inputs(monkeypatch):
    words = "env.id=toys:Reach-v0", *QUICK, "steps=100"
    train("source", *words)
    exact = toys.Reach.observe

    def noisy(self):
        seen = exact(self)
        return seen | {"achieved_goal": seen["achieved_goal"] + self.np_random.normal(0, 1e-3, 2)}

    monkeypatch.setattr(toys.Reach, "observe", noisy)
    train("heir", *words, "init_from=source", "agent.lr=1e-12")
    assert load_policy("heir").module.spec.ag_in_o


@pytest.mark.slow
def test_only_a_servos_policy_gets_a_servo_and_it_outlasts_that_guess():
    needle = "env.id=scenes:Needle-v0", *QUICK, "steps=200"
    train("servo", *needle), train("critic", *needle, "agent=ddpg")
    assert "agent=servo" not in ok(her("train", *needle, "init_from=critic")).stderr
    toll = "env.id=scenes:Toll-v0", *QUICK, "steps=1500", "seed=1", "run_dir=heir"
    assert "drops agent=servo" in ok(her("train", *toll, "init_from=servo")).stderr
    nets = (load_policy(run, "latest").module.net for run in ("servo", "heir"))
    assert np.corrcoef([net.layers[0].weight.detach().ravel() for net in nets])[0, 1] > 0.9
    assert own_state("heir")["fine_tuning"]["anchor"]


def test_another_critic_or_lost_episodes_leave_what_can_be_used():
    train("source", *POINT, "steps=200")
    train("wider", *FROZEN, "init_from=source", "agent.critic_hidden=[70]")
    assert len(own_state("wider")["fine_tuning"]["rows"])
    shutil.rmtree("source/replay")
    assert "begins without its episodes" in ok(her("train", *FROZEN, "init_from=source")).stderr
    Path("source/checkpoints/latest.npz").write_text("x")
    assert "best policy alone" in ok(her("train", *FROZEN, "init_from=source")).stderr


def test_waypoints_and_findings_are_taken_over():
    train("source", *POINT, "steps=600", "planner=graph")
    saved = read_policy("source", "latest")
    mirror = '{"observation": {"negate": [0]}, "goal": {"negate": [0]}, "action": {"negate": [0]}}'
    found = saved["training"]["ranks"][0]["algorithm"]["search"]
    found["symmetries"] = f'{{"mirror 0": {mirror}}}'
    archive.save(saved.path, "checkpoint", saved)

    train("heir", *FROZEN, "steps=10", "planner=graph", "init_from=source")
    graph = own_state("source")["planner"]["graph"]
    assert len(load_policy("heir").module.waypoints.nodes) == len(graph["gates"]) > 10
    assert own_state("heir")["search"]["symmetries"] == found["symmetries"]


def test_a_gentle_policy_stays_gentle_unless_told_otherwise():
    train("source", *FROZEN, "env.max_action_change=0.2")
    for more, bound in (([], (0.2, 0.2)), (["env.max_action_change=null"], ())):
        train(f"heir{len(more)}", *FROZEN, "init_from=source", *more)
        assert load_policy(f"heir{len(more)}").module.spec.actions.max_change == bound


def walks(count, seed, turn=1.0):
    """Random walks of 19 steps, each a tenth of its action. `turn` changes the robot."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        u = rng.uniform(-1, 1, (19, 1))
        states = np.cumsum(np.vstack([rng.normal(size=2), 0.1 * u * [1, turn]]), axis=0)
        episode = replace(labelled_episode(0, 19), o=states, ag=states, u=u)
        rows.append(to_rows(episode, row_type(LABELLED)))
    return np.concatenate(rows)


def shares_of_old_steps(turn, looks):
    supports = fine_tuning.FineTuning(SimpleNamespace(spec=LABELLED), value=None)
    supports.begin(False, walks(200, seed=0))
    own, shares = Source(EpisodeBuffer(row_type(LABELLED), 9999), None, 1000), []
    for look in range(looks):
        own.buffer.add(walks(10, seed=1 + look, turn=turn))
        shares.append(1000 - supports.mixed([own], 0)[0].rows)
    return shares, supports.state()["rows"]


def test_the_old_steps_stay_while_they_help_and_fade_once_the_robot_has_changed():
    shares, kept = shares_of_old_steps(turn=1, looks=8)
    assert (shares, len(kept)) == ([500] * 8, 4000)
    assert shares_of_old_steps(turn=-1, looks=8) == ([500, 300, 180, 108, 64, 38, 23, 0], None)


def test_a_critics_skill_is_the_share_of_its_error_that_the_action_explains():
    steps = batch(2, u=[[1.0], [-1.0]], r=[2.0, -2.0])

    def skill(slope):
        value = lambda seen, u: np.zeros(2) if u is None else slope * u[:, 0]  # noqa: E731
        return critic_skill(value, steps, np.zeros(2))

    assert [skill(slope) for slope in (2, 1, 0, -2)] == [1, 0.75, 0, -1]


@pytest.mark.parametrize("source", ["source", "source/checkpoints/best.npz"])
def test_it_resumes_exactly_without_its_source(source, monkeypatch):
    monkeypatch.setattr("her.training.updater.CRITIC_HEAD_START", 4)
    train("source", *POINT, "steps=200")
    train("whole", *POINT, f"init_from={source}", "steps=600")
    train("parts", *POINT, f"init_from={source}", "steps=300")
    shutil.rmtree("source")
    ok(her("train", "resume=parts", "steps=600"))
    assert curve("parts") == curve("whole")


@pytest.mark.slow
def test_every_rank_gets_the_inheritance():
    train("source", *POINT, "steps=200")
    train_each([*POINT, "init_from=source", "steps=200", "run_dir=heir"], ranks=2)
    ranks = read_policy("heir", "latest")["training"]["ranks"]
    first, second = (rank["algorithm"]["fine_tuning"]["rows"] for rank in ranks)
    assert len(first) == len(second) > 100


@pytest.mark.learning
def test_a_bare_policy_is_held_under_a_critic_that_would_ruin_it_and_not_under_a_good_one(
    monkeypatch,
):
    train("source", "env=point", "steps=3000", "n_confirm_rollouts=0")
    monkeypatch.setattr("her.training.updater.CRITIC_HEAD_START", 0)
    ignorant = "agent.lr=1e-9", "agent.actor_lr=2e-3", "agent.critic=mlp", "n_confirm_rollouts=0"
    common = "env=point", "init_from=source/checkpoints/best.npz", "steps=600", *ignorant
    held = train("held", *common)[-1]["test/success_rate"]
    assert own_state("held")["fine_tuning"]["anchor"]
    able = "env=point", "init_from=source/checkpoints/best.npz", "n_confirm_rollouts=0"
    assert train("released", *able, "steps=3000")[-1]["test/success_rate"] >= 0.8
    assert not own_state("released")["fine_tuning"]["anchor"]
    monkeypatch.setattr(fine_tuning, "HOLD_WEIGHT", 0)
    assert train("free", *common)[-1]["test/success_rate"] < 0.4 < 0.8 <= held
