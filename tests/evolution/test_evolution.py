import ipaddress
import math
import socket
import subprocess

import numpy as np
import psutil
import pytest
import torch
from helpers import ENVIRON, command, curve, evaluate, her, problem, refusal, train
from hypothesis import given
from hypothesis import strategies as st

import her as library
from her import load_policy
from her.app.assemble import make_algorithm
from her.app.without_replay import make_worker
from her.nn.actor import weights
from her.nn.mlp import MLP
from her.nn.optim import flatten
from her.training.evolution import diversity, strategy
from her.training.evolution.worker import Job, batched_outputs

SMALL = ["env=point_wall", "agent.pairs=8", "agent.pairs_per_job=3", "agent.population=2"]
SMALL += ["n_cycles=5", "steps=16000", "n_test_rollouts=2"]


def test_the_gradient_estimate_by_hand():
    scores, eps = np.array([[3.0, 1.0], [0.0, 4.0]]), np.array([[1.0, 0.0], [0.5, 2.0]])
    # ((3 - 1) * [1, 0] + (0 - 4) * [0.5, 2]) / 2 pairs / (2 * 0.5)
    assert strategy.gradient(scores, eps, sigma=0.5).tolist() == [0.0, -4.0]


@given(st.lists(st.integers(0, 17), min_size=1, max_size=5))
def test_perturbations_are_mirrored_slices_of_the_table(starts):
    tried = strategy.mirrored(np.arange(20.0), np.ones(3), np.array(starts), sigma=2)
    for start, (plus, minus) in zip(starts, tried, strict=True):
        assert plus.tolist() == [1 + 2 * (start + i) for i in range(3)]
        assert (plus + minus).tolist() == [2, 2, 2]


def test_the_determinant_by_hand():
    pair = np.array([[0.0, 0.0], [2.0, 0.0]])  # a mean squared difference of 2, so K = exp(-1)
    assert diversity.determinant(pair, 1.0) == pytest.approx(1 - math.exp(-2))
    tried = diversity.with_each(pair, 1, np.array([[0.0, 0.0], [2.0, 2.0]]), 1.0)
    assert tried == pytest.approx([0, 1 - math.exp(-4)])


def test_the_bandit_settles_on_the_weight_that_helps():
    bandit, best, chosen = diversity.Bandit([0.0, 0.5], np.random.default_rng(0)), 0.0, []
    for _ in range(100 * diversity.SPELL):
        chosen.append(bandit.choose(best))
        best += 1 if chosen[-1] else 0
    spells = np.reshape(chosen, (100, -1))
    assert (spells == spells[:, :1]).all()
    assert (spells == 0.5).mean() > 0.75


@pytest.mark.parametrize("sizes", [[3, 2], [3, 5, 4, 2]])
def test_the_batched_pass_equals_each_network(sizes):
    nets, x = [MLP(sizes, activation="tanh") for _ in range(3)], torch.randn(3, 4, 3)
    ours = batched_outputs(np.stack([flatten(net).numpy() for net in nets]), sizes, x.numpy())
    assert ours == pytest.approx(
        np.stack([n(r).detach() for n, r in zip(nets, x, strict=True)]), abs=1e-6
    )


def test_filters_merge_and_rewards_shift():
    settings = {"agent.pairs": 3, "agent.pairs_per_job": 1, "agent.rollout_length": 2}
    settings |= {"agent.reward_shift": 0.25, "agent.evaluations": 2}
    algorithm = make_algorithm(problem("toys:Counter-v0", agent="es", **settings))
    algorithm.cycle(1)
    filtered = algorithm.actor.inputs.normalizer  # entry 1 is 0 and then 1 in every episode
    assert (filtered.count, filtered.mean[1], filtered.std[1]) == (3 * 2 * 2 * 2, 0.5, 0.5)
    assert algorithm.end_epoch()["train/return"] == 2 * 0.75


def test_a_pair_shares_its_seed():
    read = problem("her/PointWall-v0", agent="es")
    actor = make_algorithm(read).actor
    job = Job(
        flatten(actor.net).numpy(), weights(actor.inputs), np.zeros(2, int), np.array([[1], [2]])
    )
    returns = make_worker(read, read.settings.agent, np.zeros(999, np.float32)).run(job).returns
    assert returns[0, 0] == returns[0, 1] != returns[1, 0] == returns[1, 1]


def test_the_array_of_environments_equals_single_ones():
    read = problem("her/PointWall-v0")
    act = lambda seen, _: np.cos(9 * seen.o) + np.array([0, 0.5])  # noqa: E731
    pools = read.env.unwrapped.as_pool(3), read.pool(2, workers=0)
    for a, b in zip(
        *(read.collector(p).collect_episodes(act, range(5)) for p in pools), strict=True
    ):
        assert (a.o.tolist(), a.r.tolist()) == (b.o.tolist(), b.r.tolist())


@pytest.mark.learning
def test_diversity_gets_round_the_wall():
    diverse = train("diverse", "env=point_wall", "stop_at_success=0.9")[-1]
    plain = train(
        "plain", "env=point_wall", "agent.diversity=0", f"steps={diverse['env_steps']:.0f}"
    )
    assert diverse["test/success_rate"] >= 0.9
    assert max(row["test/success_rate"] for row in plain) == 0


@pytest.mark.slow
def test_the_runs_policy_is_its_best_member():
    """Over several seeds, so that the best is not always the same member."""
    winners = set()
    for seed in range(3):
        run = f"run{seed}"
        (row,) = train(run, *SMALL, "agent.population=4", f"seed={seed}", "steps=1")
        returns = [row[f"test/member_{i}/return"] for i in range(4)]
        assert row["test/return"] == max(returns)
        own = load_policy(run)(np.zeros(2)).tolist()
        alike = [i for i in range(4) if load_policy(run, member=i)(np.zeros(2)).tolist() == own]
        assert alike == [np.argmax(returns)]
        winners.update(alike)
    assert len(winners) > 1
    played = [evaluate(f"run={run}", f"member={i}", "episodes=2")["mean_return"] for i in range(4)]
    assert played.index(evaluate(f"run={run}", "episodes=2")["mean_return"]) == alike[0]
    assert len(set(played)) == 4


def test_final_states_by_hand():
    read = problem("toys:Counter-v0", agent="es")
    actor = make_algorithm(read).actor
    seeds = np.array([[0, 1], [2, 2]])  # an episode ends at (seed, seed + 2)
    job = Job(flatten(actor.net).numpy(), weights(actor.inputs), np.zeros(2, int), seeds)
    outcome = make_worker(read, read.settings.agent, np.zeros(999, np.float32)).run(job)
    assert outcome.final_states.tolist() == [[[0.5, 2.5]] * 2, [[2, 4]] * 2]


def test_es_takes_the_cpu_for_device_auto():
    assert train("run", *SMALL, "device=auto", "steps=1")[-1]["updates"] == 1


@pytest.mark.learning
def test_discrete_actions_and_goal_environments():
    def balances(row):
        return row["test/return"] > 150

    pole = library.train("CartPole-v1", agent="es", steps=200_000, n_cycles=5, on_test=balances)
    assert balances(pole.last)
    train("goal", "env=point", "agent=es", "steps=1")
    seen = dict.fromkeys(("observation", "achieved_goal", "desired_goal"), np.zeros(2))
    assert load_policy("goal")(seen).shape == (2,)


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


@pytest.mark.slow
def test_results_are_the_same_on_ray_after_a_workers_death_and_a_resume():
    train("plain", *SMALL, "steps=64000")
    train("ray", *SMALL)
    words = command("train", "resume=ray", "agent.workers=2", "steps=64000")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(words, env=ENVIRON, text=True, **pipes)
    assert any("%, return" in line for line in process.stdout)
    members = family(process)
    listening = [c.laddr.ip for p in members for c in p.net_connections() if c.status == "LISTEN"]
    commands = [" ".join(member.cmdline()) for member in members]
    next(p for p, text in zip(members, commands, strict=True) if "ray::Evolution" in text).kill()
    errors = process.communicate(timeout=200)[1]

    assert process.returncode == 0, errors
    assert "A worker died" in errors
    assert curve("ray") == curve("plain")
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in listening]
    assert addresses
    assert all(address.is_loopback for address in addresses), addresses
    assert not [text for text in commands if "dashboard.py" in text]
    alive = psutil.wait_procs(members, timeout=20)[1]
    assert not [p for p in alive if p.status() != psutil.STATUS_ZOMBIE]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.slow
def test_an_address_where_nothing_answers():
    remote = "agent.workers=1", f"agent.address=127.0.0.1:{free_port()}"
    assert "No Ray cluster answers" in refusal(her("train", *SMALL, *remote))
