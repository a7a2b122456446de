"""`env.real=true`: one instance, every step learned from, and none lost."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import robots
import yaml
from helpers import QUICK, ROOT, evaluate, her, ok, problem, refusal, rows, spawn, train
from robots import actions, count, diary

import her as library
from her.agents.cloning import FilteredCloning
from her.envs import robot_pool
from her.system import threads, watchdog
from her.training.epoch_test import FromTraining, Score
from her.training.updater import Updater

ROBOT = "env.id=robots:Robot-v0", *QUICK[:-1]
REAL = *ROBOT, "env.real=true"


@pytest.fixture(autouse=True)
def _no_script():
    robots.SCRIPT.clear()


def stored(run="run"):
    return np.vstack([episode.u for episode in library.load_run(run).episodes()])


def assert_every_step_is_stored():
    assert stored() == pytest.approx(actions(), abs=1e-6)


def test_one_instance_is_opened_once_and_every_step_is_counted_and_stored():
    table = train("run", *REAL, "steps=333")
    assert (count("open"), count("step"), count("close")) == (1, 333, 1)
    assert diary()[-1] == ["close"]
    assert table[-1]["env_steps"] == table[-1]["train/buffer_size"] == 333
    assert_every_step_is_stored()
    assert count("reset") == 17 + 1  # the probe ends with one
    assert table[-1]["test/episodes"] == 3  # of the 12 whole episodes after the probe's four
    assert 0 < table[0]["time/delay_p99_ms"] <= table[0]["time/delay_max_ms"]


@pytest.mark.parametrize("steps", [5, 30])
def test_a_tiny_budget_holds_for_the_probe_too(steps):
    train("run", *REAL, f"steps={steps}")
    assert count("step") == steps


@pytest.mark.slow
def test_an_environment_with_one_connection_is_found_to_be_real():
    result = ok(her("train", *ROBOT, "run_dir=run", "steps=200", "env.workers=0"))
    assert "allows only one instance" in result.stderr
    assert (count("open"), count("step")) == (1, 200)
    assert_every_step_is_stored()
    assert yaml.safe_load(Path("run/config.yaml").read_text())["env"]["real"] is True
    assert "env.real=true" in refusal(her("train", *ROBOT, "env.real=false"))


@pytest.mark.slow
def test_the_probe_that_finds_a_robot_keeps_to_the_scale():
    train("run", *ROBOT, "steps=200", "env.workers=0", "env.action_scale=0.25")
    assert 0.2 < np.abs(actions()).max() <= 0.25
    assert stored() * 0.25 == pytest.approx(actions(), abs=1e-6)


@pytest.mark.learning
def test_it_learns_and_its_own_greedy_episodes_show_that():
    common = "env.id=robots:Robot-v0", "env.real=true", "steps=2000", "warmup_steps=200"
    common += "n_batches=100", "symmetry=[]"
    assert train("run", *common)[-1]["test/success_rate"] >= 0.8
    assert evaluate("run=run", "episodes=20")["success_rate"] >= 0.8
    assert (count("open"), count("step")) == (2, 2000 + 20 * 20)  # without another probe
    control = train("control", *common, "agent.lr=1e-9", "n_batches=1")
    assert control[-1]["test/success_rate"] <= 0.3


def test_the_robot_goes_on_while_an_update_does_not_end(monkeypatch):
    went_on, run = threading.Event(), Updater.run
    robots.SCRIPT[250] = went_on.set

    def stuck(*arguments):
        assert went_on.wait(60), "the robot waits for learning"
        run(*arguments)

    monkeypatch.setattr(Updater, "run", stuck)
    assert train("run", *REAL, "env.kwargs.period=0.002", "steps=300")[-1]["updates"] > 0


def test_learning_rests_earlier_after_a_long_piece_of_work_and_forgets_that(monkeypatch):
    clock = SimpleNamespace(now=100.0)

    def wait(seconds):
        clock.now += seconds

    times = SimpleNamespace(perf_counter=lambda: clock.now, sleep=wait)
    monkeypatch.setattr(robot_pool, "time", times)
    robot = problem("robots:Robot-v0", **{"env.real": True}).robot()
    robots.SCRIPT.update({step: lambda: wait(0.1) for step in range(999)})
    robot.reset(np.array([0]), np.array([0]))

    def last_start(piece):
        """The milliseconds after an observation at which the period's last piece of work begins."""
        robot.send(np.array([0]), np.zeros((1, 2)))
        robot.receive()
        seen_at, starts = clock.now, []
        robot._working_since = np.inf  # here, the step has taken this thread's time
        while robot.give_way() or clock.now < seen_at + 0.1:
            starts.append(1e3 * (clock.now - seen_at))
            wait(piece)
        clock.now = seen_at
        return starts[-1]

    # The period is 100 ms, and the margin 4.
    assert last_start(0.003) == pytest.approx(91)
    assert last_start(0.04) == pytest.approx(44)
    assert last_start(0.003) < 60
    wait(30)
    assert last_start(0.003) == pytest.approx(91)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked")
def test_the_control_loop_asks_for_priority_only_while_it_mostly_sleeps(monkeypatch):
    asked, clock = [], SimpleNamespace(now=0.0, computed=0.0)

    def refuse(thread, policy, parameters):
        asked.append((policy & ~os.SCHED_RESET_ON_FORK, parameters.sched_priority))
        raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    times = SimpleNamespace(perf_counter=lambda: clock.now, thread_time=lambda: clock.computed)
    monkeypatch.setattr(threads, "time", times)
    priority = threads.RealTimePriority()
    for busy in (0.9, 0.1, 0.1, 0.9):
        clock.now, clock.computed = clock.now + 1, clock.computed + busy
        priority.review()
    assert asked == [(os.SCHED_FIFO, 1), (os.SCHED_OTHER, 0)]


def test_actions_stay_within_their_bounds_from_the_first_and_across_resets():
    train("run", *REAL, "steps=400", "env.max_action_change=0.1", "env.action_scale=0.5")
    assert 0.099 < np.abs(np.diff(actions(), axis=0, prepend=0)).max() <= 0.1
    assert 0.3 < np.abs(actions()).max() <= 0.5
    assert stored() * 0.5 == pytest.approx(actions(), abs=1e-6)
    evaluate("run=run", "episodes=2", "env.kwargs.period=0")  # this probes again
    assert np.abs(np.diff(actions()[400:], axis=0, prepend=0)).max() <= 0.1


def test_a_persons_actions_are_stored_and_their_episodes_are_no_successes():
    guided = "env.id=robots:Guided-v0", *REAL[1:], "env.kwargs.first=10", "env.kwargs.last=19"
    last = train("run", *guided, "steps=300")[-1]
    assert_every_step_is_stored()
    assert (last["train/intervention_rate"], last["train/success_rate"]) == (0.5, 1)
    assert last["test/success_rate"] == 0
    assert evaluate("run=run", "episodes=3")["success_rate"] == 0
    assert "intervene_action" in refusal(her("train", *guided, "env.kwargs.says=[1,2,3]"))


def test_a_person_may_exceed_the_scale_and_the_next_action_stays_as_near_as_that_allows():
    gentle = "env.action_scale=0.25", "env.max_action_change=0.1", "env.kwargs.says=[1,-0.125]"
    train("run", "env.id=robots:Guided-v0", *REAL[1:], *gentle, "steps=160")
    u, sent = stored().reshape(8, 20, 2), actions().reshape(8, 20, 2)
    assert u[:, 5:10] == pytest.approx(np.tile([4, -0.5], (8, 5, 1)))
    assert sent[:, 10, 0] == pytest.approx(0.25)
    assert np.abs(sent[:, 10, 1] + 0.125).max() <= 0.1
    assert u[:, 10:] * 0.25 == pytest.approx(sent[:, 10:], abs=1e-6)


def test_a_robots_limits_go_with_its_policy_to_another_robot_and_into_fine_tuning():
    train("run", *REAL, "steps=100", "env.action_scale=0.25")
    Path("diary.txt").unlink()
    evaluate("run=run", "episodes=1", "env.id=Robot-v0")
    train("tuned", *REAL, "steps=100", "init_from=run")
    assert count("open") == 2
    assert 0.2 < np.abs(actions()).max() <= 0.25


def test_a_persons_actions_are_cloned_after_a_resume_too(monkeypatch):
    shown, clone = [], FilteredCloning.__call__

    def watched(cloning, loss, u, q, recorded, value):
        shown.append(recorded[-cloning.rows :].tolist())
        return clone(cloning, loss, u, q, recorded, value)

    monkeypatch.setattr(FilteredCloning, "__call__", watched)
    train("alone", *REAL, "steps=120")
    assert not shown
    train("run", "env.id=robots:Guided-v0", *REAL[1:], "env.kwargs.says=[0.25,-0.5]", "steps=120")
    before = len(shown)
    monkeypatch.setattr(robots.Guided, "step", robots.Robot.step)  # the person has left
    ok(her("train", "resume=run", "steps=200"))
    assert 0 < before < len(shown)
    assert shown == [[[0.25, -0.5]] * 4] * len(shown)  # an eighth of each batch


def test_an_error_closes_the_robot_and_a_resume_takes_only_the_steps_that_are_left():
    robots.SCRIPT[171] = lambda: 1 / 0
    assert "ZeroDivisionError" in refusal(her("train", *REAL, "steps=250", "run_dir=run"))
    assert (count("step"), diary()[-1]) == (170, ["close"])
    ok(her("train", "resume=run"))
    assert count("step") == rows("run")[-1]["env_steps"] == 250
    assert_every_step_is_stored()


def test_an_error_of_learning_closes_the_robot_too():
    def fail(row):
        raise library.HerError("no")

    settings = {"env.real": True, "env.kwargs.period": 0.002, "n_cycles": 2, "n_batches": 2}
    with pytest.raises(library.HerError):
        library.train("robots:Robot-v0", on_test=fail, run_dir="run", settings=settings)
    assert diary()[-1] == ["close"]
    steps = count("step") + 1
    ok(her("train", "resume=run", f"steps={steps}"))
    assert count("step") == steps
    assert_every_step_is_stored()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "status", "kept"),
    [
        ("env.kwargs.killed_at=175", -signal.SIGKILL, 160),
        ("env.kwargs.killed_at=175 env.kwargs.by=SIGHUP", 130, None),
        ("env.kwargs.stuck_at=160", 0, 160),
    ],
)
def test_no_ending_loses_more_than_the_running_episode(how, status, kept):
    words = *REAL, "n_cycles=100", "steps=1000", "run_dir=run", *how.split()
    # Under nohup, the run would inherit that SIGHUP is ignored.
    result = spawn("train", *words, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    assert result.returncode == status, result.stderr
    assert (diary()[-1] == ["close"]) == (status != -signal.SIGKILL)
    before = actions()[:kept]
    ok(her("train", "resume=run", f"steps={len(before) + 10}"))
    assert stored() == pytest.approx(np.vstack([before, actions()[-10:]]), abs=1e-6)
    assert [line[0] for line in diary()[-13:]] == ["open", "reset", *["step"] * 10, "close"]


@pytest.mark.parametrize("first", [REAL, ROBOT])
def test_the_probe_of_a_run_that_never_started_is_learned_from_by_the_next(first):
    result = her("train", *first, "run_dir=run", "steps=300", "buffer_size=5", "env.workers=0")
    assert "buffer_size=5" in refusal(result)
    assert "run_dir=run learns from them" in result.stderr
    lost = actions()
    train("run", *REAL, "steps=300", "env.action_scale=0.5")
    assert count("step") == 300 > len(lost) > 0
    own = actions()[len(lost) :]  # its probe of 80 steps is stored first
    assert stored() * 0.5 == pytest.approx(np.vstack([own[:80], lost, own[80:]]), abs=1e-6)
    assert not Path("run/probe").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("by", "kept"), [("SIGKILL", 40), ("SIGTERM", 49)])
def test_a_signal_during_the_probe_loses_at_most_the_running_episode(by, kept):
    robot = "env.kwargs.killed_at=50", f"env.kwargs.by={by}"
    words = *REAL, *robot, "steps=160", "run_dir=run"
    assert spawn("train", *words).returncode
    lost = actions()[:kept]
    Path("diary.txt").unlink()
    with mock.patch("os.kill"):
        ok(her("train", *words))
    assert stored() == pytest.approx(np.vstack([actions()[:80], lost, actions()[80:]]), abs=1e-6)


def test_a_probe_is_kept_after_a_lost_connection_and_not_after_a_faulty_reading(monkeypatch):
    robots.SCRIPT[50] = mock.Mock(side_effect=ConnectionError)
    assert "ConnectionError" in refusal(her("train", *REAL, "run_dir=cut"))
    assert len(list(Path("cut/probe").iterdir())) == 3
    robots.SCRIPT[50] = lambda: monkeypatch.setattr(robots.Robot, "observe", lambda self: {})
    assert her("train", *REAL, "run_dir=faulty").returncode
    assert (count("step"), Path("faulty/probe").exists()) == (49 + 50, False)


def test_the_probe_of_another_environment_is_left_alone():
    assert her("train", *REAL, "buffer_size=5", "env.kwargs.period=1e-9").returncode
    (run,) = Path("runs").iterdir()
    train(run, *REAL, "steps=200")
    assert stored(run) == pytest.approx(actions()[80:], abs=1e-6)
    assert len(list(run.glob("probe/*"))) == 4


def test_a_damaged_episode_is_named_and_may_be_deleted():
    train("run", *REAL, "steps=200")
    Path("run/episodes/000006.npz").write_text("x")
    assert "000006.npz is damaged" in refusal(her("train", "resume=run", "steps=300"))
    Path("run/episodes/000006.npz").unlink()
    ok(her("train", "resume=run", "steps=300"))
    assert count("step") == 300


@pytest.mark.parametrize(("real", "is_hung"), [(True, False), (False, True)])
def test_the_watchdog_lets_a_real_robots_reset_wait(real, is_hung, monkeypatch):
    verdicts, reset = set(), robots.toys.Reach.reset

    def watched_reset(env, **keywords):
        verdicts.add(watchdog._environment_call(sys._getframe()) is not None)
        return reset(env, **keywords)

    monkeypatch.setattr(robots.toys.Reach, "reset", watched_reset)
    problem("toys:Reach-v0", **{"env.real": real}).resources.close()
    assert verdicts == {is_hung}


def test_only_a_clear_decline_keeps_an_earlier_policy_as_the_best():
    tests = FromTraining(None, None, 0, 20, 0, None, [])
    earlier = Score(1.0, -5, 1, 10)
    assert not tests.may_beat(earlier, Score(0.8, -5, 1, 10))
    assert tests.may_beat(earlier, Score(0.7, -5, 1, 10))
    assert not tests.may_beat(Score(1.0, -5, 1, 1), Score(0.1, -5, 1, 10))


@pytest.mark.parametrize(
    "more",
    [
        "env.id=her/PixelPoint-v0",
        "env=bit_flip",
        "env=point agent=sac history=2 env.action_repeat=2",
        "env=point task=diayn",
        "env.id=her/LanguageReach-v0 task=language",
        "env=fetch_reach init_from=fetch_reach",
    ],
)
def test_other_kinds_of_run_train_and_resume(more):
    train("run", *more.split(), *REAL[1:], "steps=120")
    ok(her("train", "resume=run", "steps=200"))
    assert rows("run")[-1]["env_steps"] == 200


@pytest.mark.parametrize(
    "more",
    [
        *("planner=graph", "curriculum=omega", "video_every=1", "env.test_kwargs.period=1"),
        *("agent=es", "dataset=any-v0"),
    ],
)
def test_what_needs_a_simulator_is_refused_before_the_robot_is_opened(more):
    assert "cannot be used" in refusal(her("train", *REAL, more))
    assert not diary()


@pytest.mark.parametrize("more", ["agent.actor_hidden=[32]", "agent.activation=elu", "agent=sac"])
def test_a_network_that_the_policy_does_not_fit_is_refused_before_the_robot_is_opened(more):
    assert "The saved policy has" in refusal(her("train", *REAL, "init_from=fetch_reach", more))
    assert not diary()


def test_a_discrete_policy_is_fine_tuned_on_a_robot():
    train("source", "env=bit_flip", *QUICK, "steps=100")
    words = "env=bit_flip", "agent=auto", *REAL[1:], "init_from=source", "steps=120"
    assert train("run", *words)[-1]["env_steps"] == 120


def test_check_moves_it_no_more_than_the_probe_of_training():
    assert "one, which runs on the clock" in ok(her("check", *REAL)).stdout
    assert (count("open"), count("step")) == (1, 80)


@pytest.mark.slow
def test_the_stand_in_runs_on_the_clock_and_takes_one_connection(monkeypatch):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    words = [sys.executable, "arm_controller.py", "resets=false"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as controller:
        try:
            assert "arm.sock" in controller.stdout.readline()
            from arm_driver import Arm

            with Arm() as arm:
                with pytest.raises(ConnectionError, match="no free arm_controller"):
                    Arm()
                start = arm.reset(seed=0)[0]["observation"][0]
                early = arm.step(np.array([-1.0, 0]))[0]["observation"][0]
                late = arm.step(np.zeros(2))[0]["observation"][0]
                assert abs(early - start) < 0.01 < start - late  # a step of latency
            assert controller.stdout.readline().startswith("2 actions.")
            table = train("run", "env.id=arm_driver:Arm-v0", *REAL[1:], "steps=40")
            assert controller.stdout.readline().startswith("40 actions.")
            assert table[-1]["env_steps"] == 40
        finally:
            controller.kill()
