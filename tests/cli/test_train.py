import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import QUICK, ROOT, her, ok, refusal, rows, spawn, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import her as library
from her.settings.files import options


def settings(folder):
    config = yaml.safe_load(Path(folder, "config.yaml").read_text(encoding="utf-8"))
    return {key: value for key, value in config.items() if key != "run_dir"}


def test_what_a_run_shows_and_leaves():
    out = ok(her("train", "env=point", *QUICK, "steps=250", "run_dir=run", "video_every=2")).stdout
    for text in ("her/Point-v0", "goal 2, action 2", "ranks        1", "evaluate run=run"):
        assert text in out
    assert "\r" not in out
    table = rows("run")
    assert [(row["env_steps"], row["updates"]) for row in table] == [(100, 0), (200, 4), (250, 8)]
    expected = {"wall_s", "test/success_rate", "test/return", "train/critic_loss", "train/mean_q"}
    assert expected | {"time/steps_per_s", "time/update_s", "train/buffer_size"} <= set(table[-1])
    assert {"best.npz", "latest.npz", "versions.yaml"} <= {path.name for path in Path().rglob("*")}
    board = EventAccumulator("run").Reload()
    assert [e.value for e in board.Scalars("test/return")] == [row["test/return"] for row in table]
    assert {"action/1_std", "observation/0_max"} <= set(board.Tags()["scalars"])
    assert board.Images("test/video")[0].encoded_image_string.startswith(b"GIF")
    assert b"noise_eps" in board.SummaryMetadata("_hparams_/session_start_info").plugin_data.content


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("env=fetch_psh", "Did you mean fetch_push?"),
        ("env=FetchPush-v4", "write env.id=FetchPush-v4"),
        ("env.id=FetchPsh-v4", "Did you mean FetchPush-v4?"),
        ("env.id=FetchPush-v2", "Use the current version, FetchPush-v4"),
        ("env.id=FetchPush-v1", "Use the current version, FetchPush-v4"),
        ("env.id=nowhere:Robot-v0", "no module named nowhere"),
        ("env=point env.kwargs.colour=red", "Check env.kwargs"),
        ("agent=dpg", "Did you mean ddpg?"),
        ("noise_ep=0.1", "Did you mean noise_eps?"),
        ("lr=0.1", "Did you mean agent.lr?"),
        ("agent.polyak=0.9", "Did you mean polyak?"),
        ("+sed=1", "Did you mean seed?"),
        ("random_eps=1.5", "random_eps is 1.5, but it must be less than or equal to 1"),
        ("steps=-1", "steps is -1"),
        ("steps=many", "steps is 'many'"),
        ("gamma=1", "less than 1"),
        ("agent.lr=nan", "agent.lr is nan"),
        ("replay_strategy=futur", "Did you mean future?"),
        ("seed=0,1", "Add --multirun"),
        ("--steps 5", "KEY=VALUE"),
        ("--steps=5", "steps=VALUE"),
        ("steps=[", "Cannot read steps=["),
        ("env=point device=cuda:99", "Use device=cpu"),
        ("env=point agent=dqn", "the actions are continuous. Use agent=ddpg"),
        ("env=bit_flip agent=ddpg", "use agent=dqn"),
        ("env=point discard_incomplete=true", "cycle_steps=120 or more"),
        ("env=point env.success_key=is_succes", "Did you mean is_success?"),
        ("env=point buffer_size=3", "cannot hold one episode"),
        ("env=point env.goal_key=desired", "Did you mean desired_goal?"),
        ("env=fetch_push env.id=her/Point-v0", "names entry 4, but there are only 2"),
        ("env=point task=diayn agent=es", "agent=es has no replay buffer"),
        ("env=point task=os:system", "must be a subclass of her.ext.Task"),
        ("env=point task=language", "task.instruction_key"),
        ("env.id=her/Point-v0 task=distance", "needs task.entries"),
        ("env=point dataset=nothing-v0", "no Minari dataset"),
        ("env=point init_from=fetch_reach", "does not fit"),
        ("env=fetch_reach init_from=fetch_reach env.action_scale=0.5", "its range of actions"),
        ("env=fetch_reach init_from=fetch_reach env.action_repeat=2", "has env.action_repeat=1"),
        ("env=fetch_slide task.coasting.target=[3,4]", "must be equally long"),
        ("env=fetch_slide task.coasting.target=[3,4,25]", "names entry 25"),
        ("env=point task.coasting.radius=1", "task.coasting.effector is missing"),
        ("env=point task.sparse_at=-1 task.dense_scale=1", "Give one"),
        ("env=point agent=sac.py:Mine", "with no folder and no .py"),
        ("env=point agent=os:getcwd", "must be a subclass of her.ext.Agent"),
        ("env=point agent.critic=metrc", "Did you mean metric?"),
        ("env=point agent.critic.width=3", "no setting agent.critic.width"),
        ("env=point env.wrappers=[os:system]", "must be a subclass of gymnasium.Wrapper"),
        ("env=point env.wrappers=[gymnasium.wrappers:TimeLimit]", "max_episode_steps"),
        ("env=point kernels=native agent.activation=gelu", "not agent.activation=gelu"),
        ("env=point kernels=native agent=es", "Use kernels=auto"),
        ("env=point steps=${nowhere}", "steps cannot be read"),
        ("env=point ~nowhere", "no setting nowhere"),
        ("resume=nowhere", "holds no run"),
        ("env=missing.yaml", "Cannot read missing.yaml"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, says):
    assert says in refusal(her("train", *arguments.split()))
    assert not list(Path().iterdir())
    if arguments.startswith("env=point"):
        assert says in refusal(her("check", *arguments.split()))


OGBENCH_DATA = {
    "ogbench_cube": ("cube-single-v0", "cube-single-play-v0.npz"),
    "ogbench_pointmaze_medium": ("pointmaze-medium-v0", "pointmaze-medium-navigate-v0.npz"),
    "ogbench_pointmaze_large": ("pointmaze-large-v0", "pointmaze-large-navigate-v0.npz"),
}


@pytest.mark.slow
@pytest.mark.parametrize("preset", options("env"))
def test_every_preset_runs(preset):
    small = ["agent.pairs=1"] if preset in ("point_wall", "point_two_goals", "swimmer") else []
    short = "env.max_path_length=10", "env.num_envs=1", "env.workers=0", "n_test_rollouts=1"
    named = ["env.id=toys:Reach-v0"] if preset == "custom" else []
    cycles = "cycle_steps=10", "n_batches=1", "steps=20"
    if preset in OGBENCH_DATA:
        oracle, file = OGBENCH_DATA[preset]
        ok(her("dataset", f"oracle={oracle}", f"out={file}", "episodes=1"))
    assert train("run", f"env={preset}", *small, *short, *named, *cycles)[-1]["updates"] >= 1


def test_an_id_alone_gets_no_preset_and_python_gets_the_same():
    train("cli", "env.id=FetchPush-v4", "steps=1", "n_test_rollouts=1", "env.workers=0")
    library.train(
        "FetchPush-v4", steps=1, n_test_rollouts=1, run_dir="api", settings={"env.workers": 0}
    )
    ours, theirs = settings("cli"), settings("api")
    assert (ours["symmetry"], ours["guide"], ours["warmup_steps"]) == ("auto", "auto", 1000)
    assert ours == theirs


def test_only_the_fast_recipe_knows_the_task():
    def composed(recipe):
        text = ok(
            her("train", "env=fetch_push", f"recipe={recipe}", "--cfg", "job", "--resolve")
        ).stdout
        return yaml.safe_load(text)

    assert len(composed("fast")["symmetry"]) == 3
    for recipe, expected in (("general", ("auto", "auto")), ("paper", ([], None))):
        assert (composed(recipe)["symmetry"], composed(recipe)["guide"]) == expected
    assert composed("paper")["agent"]["targets_every"] == 40


def test_a_number_cannot_refer_to_an_auto():
    assert "is 'auto'" in refusal(her("train", "env=point", "agent.targets_every=${n_batches}"))


def test_yaml_and_paths_as_people_write_them():
    text = "# @package _global_\nenv:\n  id: her/Point-v0\nsteps: 100\nbuffer_size: {}\n"
    Path("plain.yaml").write_text(text.format(1000000))
    odd = Path("Mes réglages 机器人/env/robot.yaml")
    odd.parent.mkdir(parents=True)
    odd.write_bytes(text.format("1e6").replace("\n", "\r\n").encode("utf-8-sig"))
    train("plain", "env=plain.yaml", *QUICK)
    train("it's run (1), é=ü", f"env={odd}", *QUICK)
    train("third", "env=robot", "--config-dir", odd.parents[1], *QUICK)
    assert settings("plain") == settings("it's run (1), é=ü") == settings("third")
    ok(her("train", "resume=it's run (1), é=ü", "steps=2e2"))
    Path("typo.yaml").write_text("env: {id: her/Point-v0}\nbufer_size: 5\n")
    assert "Did you mean buffer_size?" in refusal(her("train", "env=typo.yaml"))


def test_the_python_interface_calls_back_stops_and_resumes():
    import toys

    seen = []
    make_env = lambda: toys.TruncatesItself()  # noqa: E731
    quick = {"n_cycles": 1, "n_batches": 2, "steps": 500, "verbose": False}
    stop_at_second = lambda row: seen.append(row["env_steps"]) or len(seen) == 2  # noqa: E731
    result = library.train(make_env, run_dir=Path("run"), on_test=stop_at_second, **quick)
    assert seen == [100, 200] == [row["env_steps"] for row in result.history]
    assert "needs that factory again" in refusal(her("train", "resume=run"))
    assert len(library.train(make_env, resume="run", **quick).history) == 5
    with pytest.raises(library.HerError, match="Did you mean steps"):
        library.train(make_env, step=5)


@pytest.mark.learning
def test_a_saved_policy_waits_for_a_new_critic_and_stays_good_while_it_learns():
    def weights(policy):
        return np.concatenate([w.detach().flatten() for w in policy.module.net.parameters()])

    def on_test(row, policy):
        changes[row["updates"]] = np.abs(weights(policy) - saved).max()

    saved, changes = weights(library.load_policy("fetch_reach")), {}
    settings = {"steps": 900, "n_batches": 200, "n_cycles": 3, "env.workers": 0}
    settings |= {"n_test_rollouts": 10, "n_confirm_rollouts": 0}
    result = library.train(
        "fetch_reach", init_from="fetch_reach", on_test=on_test, settings=settings
    )
    assert 0 < min(changes) <= 1000 < max(changes)
    for updates, change in changes.items():
        assert change < 1e-5 if updates <= 1000 else change > 1e-2
    assert min(row["test/success_rate"] for row in result.history) >= 0.9
    assert result.history[0]["train/success_rate"] > 0.3  # there is no warm-up of random actions


KNOWLEDGE = ("symmetry", "translations", "guide", "crashes", "coasting", "dense_scale", "sparse_at")


@pytest.mark.parametrize("preset", ["fetch_slide", "ant_maze", "lanro_reach"])
def test_the_general_recipe_drops_all_knowledge(preset):
    def knowledge(recipe):
        printed = her("train", f"env={preset}", f"recipe={recipe}", "--cfg", "job").stdout
        config = yaml.safe_load(printed)
        values = config | config["task"]
        return [name for name in KNOWLEDGE if values.get(name) not in (None, [], "auto")]

    assert knowledge("fast")
    assert knowledge("general") == []


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_failed_job_does_not_lose_the_others(launcher):
    sweep = "env=point", *QUICK, "steps=100", "buffer_size=3,1000", "run_dir=s", "--multirun"
    result = (her if launcher == "basic" else spawn)("train", *sweep, f"hydra/launcher={launcher}")
    assert result.returncode == 1
    assert "1 of the jobs failed: s/0_buffer_size-3" in result.stderr
    assert len(rows("s/1_buffer_size-1000")) == 1


@pytest.mark.slow
def test_optuna_tunes_on_the_returned_score():
    tuner = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=1"
    sweep = "env=cartpole", "steps=300", "n_test_rollouts=2", "agent.lr=interval(0.001,0.1)"
    out = ok(spawn("train", *sweep, *tuner, "run_dir=s", "-m")).stdout
    scores = [
        np.mean([row["test/return"] for row in rows(run)]) for run in Path("s").glob("[0-9]*")
    ]
    assert len(scores) == 4
    assert float(out.split("best_value:")[1].split()[0]) == pytest.approx(max(scores))


def test_help_lists_the_choices_without_heavy_imports():
    program = """if True:
        import sys
        from her.cli.main import main
        main(["--help"]), main(["--version"])
        assert not {"torch", "numpy", "hydra", "gymnasium"} & set(sys.modules)
    """
    out = ok(subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)).stdout
    for word in ("fetch_push", "reinforce", "diayn", f"her {library.__version__}"):
        assert word in out
    assert "Did you mean train?" in refusal(her("trian"))


@pytest.mark.slow
def test_the_scripts_are_the_commands():
    for name, key in (("train", "noise_eps"), ("evaluate", "episodes")):
        words = [sys.executable, ROOT / f"{name}.py", "--help"]
        assert key in ok(subprocess.run(words, capture_output=True, text=True)).stdout


def test_check_refuses_knowledge_that_does_not_fit():
    shift = "translations=[{observation:[99],most:0.1}]"
    assert "names entry 99" in refusal(her("check", "env=point", shift))


def test_knowledge_that_cannot_be_used_is_named_and_not_claimed():
    shift = "translations=[{observation:[0],most:0.1}]"
    result = ok(her("train", "env=point", "task=diayn", shift, *QUICK, "steps=50"))
    assert "no use for translations" in result.stderr
    assert "no knowledge of the task" in result.stdout
