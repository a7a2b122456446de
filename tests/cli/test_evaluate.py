"""What an evaluation shows, and what a run that ends badly says."""

import csv
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import QUICK, evaluate, her, ok, refusal, rows, train
from PIL import Image

import her as library
from her import ext
from her.analysis.success_map import draw_map
from her.cli.evaluate import _number_in_words

REACH = "pretrained=fetch_reach"


class Counter(gym.Wrapper):
    """Its info has the step's number, a flag from step 21 on, and things that are no numbers."""

    def reset(self, **kwargs):
        self.t = 0
        return self.env.reset(**kwargs)

    def step(self, action):
        *rest, info = self.env.step(action)
        self.t += 1
        late = {"late": np.True_} if self.t > 20 else {}
        return *rest, info | late | {"t": self.t, "text": "a", "pair": np.ones(2)}


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def point():
    """It reaches few goals."""
    train("run", "env=point", *QUICK, "steps=100")
    return "run=run"


def test_a_row_for_each_episode_replays_from_its_seed(point):
    figures = evaluate(point, "episodes=12", "table=episodes.csv", "map=map.png")
    written, policy = table("episodes.csv"), library.load_policy("run")
    assert np.mean([int(row["success"]) for row in written]) == figures["success_rate"]
    assert Image.open("map.png").size[0] > 1000
    returned = library.evaluate("run", episodes=12, table=True)["rows"]
    assert [{k: str(v) for k, v in row.items()} for row in returned] == written
    env, row = gym.make("her/Point-v0"), returned[5]
    seen, _ = env.reset(seed=row["seed"])
    assert [row["start_0"], row["start_1"]] == seen["achieved_goal"].tolist()
    for _ in range(30):
        seen, *_ = env.step(policy(seen))
    assert [row["goal_0"], row["goal_1"]] == seen["desired_goal"].tolist()
    distance = np.linalg.norm(seen["achieved_goal"] - seen["desired_goal"])
    assert row["last_distance"] == pytest.approx(distance, abs=1e-4)


def test_a_map_shows_the_entries_of_a_wide_goal_that_tell_failures_apart():
    goals = np.random.default_rng(0).uniform(-1, 1, (200, 9))
    won = (goals[:, 3] < 0.5) & (np.abs(goals[:, 7]) < 0.6)
    axes = draw_map(0 * goals, goals, goals, won, [list(range(9))], won[:, None]).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("entry 3", "entry 7")
    successes, failures = (len(points.get_offsets()) for points in axes.collections)
    assert (successes, failures) == (won.sum(), (~won).sum())


@pytest.mark.slow
def test_a_map_has_a_row_for_each_object():
    train("run", "env.id=her/Pucks-v0", "env.kwargs.pucks=3", *QUICK, "steps=300")
    ok(her("evaluate", "run=run", "episodes=5", "map=map.svg"))
    assert "object 2: end minus goal" in Path("map.svg").read_text()


def test_only_failures_are_filmed(point, monkeypatch):
    captions = []
    monkeypatch.setattr("her.envs.rendering.captioned", lambda f, text: captions.append(text) or f)
    near = "goal=[0,0]", "env.max_path_length=1", "episodes=40", "table=t.csv"
    for kind, success in {"failures": "0", "successes": "1"}.items():
        captions.clear()
        ok(her("evaluate", point, *near, f"video_of={kind}", "video=v.gif", "video_episodes=40"))
        seeds = [f"seed {row['seed']} " for row in table("t.csv") if row["success"] == success]
        assert captions == seeds
    far = her("evaluate", point, "goal=[9,9]", "episodes=2", "video_of=successes", "video=no.gif")
    assert "Successes did not occur" in ok(far).stderr
    assert not Path("no.gif").exists()


@pytest.mark.slow
def test_a_goal_of_the_users_is_pursued_and_judged():
    for goal, rate in (([1.3, 0.8, 0.6], 1), ([1.3, 0.8, 3.0], 0)):
        figures = library.evaluate("fetch_reach", goal=goal, episodes=3, table=True)
        assert figures["success_rate"] == rate
        assert [figures["rows"][0][f"goal_{i}"] for i in range(3)] == goal


def test_a_longer_limit_replaces_the_registered_one(point):
    assert evaluate(point, "episodes=2", "env.max_path_length=70")["mean_length"] == 70


class Dock(gym.Wrapper):
    """Every third episode meets its own goal at once, which ends it for good."""

    def reset(self, *, seed=None, options=None):
        seen, info = self.env.reset(seed=seed)
        self.docks, self.ended = seed % 3 == 0, False
        return seen, info

    def step(self, action):
        assert not self.ended
        seen, r, _, truncated, _ = self.env.step(action)
        self.ended = self.docks
        return seen, r, self.docks, truncated, {"is_success": self.docks}


def test_an_episode_that_ends_at_the_environments_goal_says_nothing_of_the_users(point):
    dock = f"env.wrappers=[{__name__}:Dock]"
    said = ok(her("evaluate", point, dock, "goal=[5,5]", "episodes=9"))
    assert "3 episodes met the environment's own goal" in said.stderr
    assert "over 6 episodes" in said.stdout


def test_reset_gets_the_options():
    train("run", "env.id=her/Pucks-v0", "env.kwargs.pucks=1", *QUICK, "steps=100")
    options = "env.reset_options={goal:[0.1,0.2]}"
    ok(her("evaluate", "run=run", options, "episodes=3", "table=t.csv"))
    assert {(row["goal_0"], row["goal_1"]) for row in table("t.csv")} == {("0.1", "0.2")}


def test_latency_and_noise_by_hand():
    env = ext.Latency(gym.make("her/Point-v0"), steps=2)
    start = env.reset(seed=0)[0]["observation"]
    places = [env.step(np.array([x, 0.0]))[0]["observation"][0] for x in (1, -0.5, 0, 0)]
    assert places - start[0] == pytest.approx([0, 0, 0.1, 0.05])
    noisy = ext.ObservationNoise(gym.make("her/Point-v0"), std=0.5)
    pairs = [(noisy.reset(seed=seed)[0], env.reset(seed=seed)[0]) for seed in range(200)]
    errors = {key: np.std([a[key] - b[key] for a, b in pairs]) for key in pairs[0][0]}
    assert errors == pytest.approx(
        {"observation": 0.5, "achieved_goal": 0.5, "desired_goal": 0}, 0.1
    )


@pytest.mark.slow
def test_a_sweep_ends_in_one_table_and_one_figure():
    noises = ",".join(f"[{{name:her.ext:ObservationNoise,std:{std}}}]" for std in (0, 0.2))
    sweep = f"env.wrappers={noises}", "env.max_path_length=1,20", "table=t.csv"
    lines = ok(her("evaluate", "--multirun", REACH, "episodes=5", *sweep)).stdout.splitlines()
    assert lines[0].startswith("| env.wrappers | env.max_path_length | success |")
    cells = [line.split(" | ") for line in lines[2:6]]
    assert [(row[1], "std:0.2" in row[0]) for row in cells] == [
        (length, is_noisy) for is_noisy in (False, True) for length in ("1", "20")
    ]
    rates = [float(row[2].rstrip("%")) for row in cells]
    assert rates[1] == 100 > max(rates[0], rates[3])
    assert [row["given env.max_path_length"] for row in table("t.csv")][4:6] == ["1", "20"]
    assert sorted(path.name for path in Path().iterdir()) == ["evaluation.png", "t.csv"]


def test_a_sweeps_table_has_the_columns_of_every_job(point):
    wrappers = f"env.wrappers=[],[{__name__}:Counter]"
    ok(her("evaluate", "--multirun", point, "episodes=1", wrappers, "table=t.csv"))
    assert [(row["length"], row["info/t"]) for row in table("t.csv")] == [
        ("30", ""),
        ("30", "30.0"),
    ]


class Rare(Counter):
    """From an instance's 600th step on, every other episode has a flag at its fifth step."""

    steps = episodes = 0

    def reset(self, **kwargs):
        self.episodes += 1
        return super().reset(**kwargs)

    def step(self, action):
        *rest, info = super().step(action)
        self.steps += 1
        has_bump = self.steps > 600 and self.episodes % 2 and self.t == 5
        return *rest, info | ({"bump": True} if has_bump else {})


@pytest.mark.parametrize("kind", ["single", "subprocess", "vector"])
def test_a_number_that_the_probe_never_saw_is_logged_with_its_share_of_the_episodes(kind):
    def make():
        return Rare(gym.make("her.envs.builtin:her/Point-v0"))

    factory = (lambda: gym.vector.SyncVectorEnv([make])) if kind == "vector" else make
    settings = {"env.num_envs": 1, "env.workers": int(kind == "subprocess"), "cycle_steps": 60}
    brief = {"n_batches": 1, "n_cycles": 4, "n_test_rollouts": 1, "n_confirm_rollouts": 0}
    history = library.train(factory, steps=1200, settings=settings, **brief).history
    assert np.isnan(history[0].get("train/info/bump", np.nan))
    assert history[-1]["train/info/bump"] == 1
    assert history[-1]["train/info_share/bump"] == pytest.approx(0.5, abs=0.08)
    assert "train/info_share/t" not in history[-1]
    assert not [key for key in history[-1] if key.endswith(("/_t", "/is_success"))]


@pytest.mark.parametrize("more", [[], ["env.workers=1"], ["env.workers=2"]], ids=str)
def test_numbers_in_info_are_logged(more):
    wrapper = f"env.wrappers=[{__name__}:Counter]"
    last = train("run", "env=point", wrapper, *QUICK, "steps=300", *more)[-1]
    expected = {"info/t": 30, "info_mean/t": 15.5, "info/late": 1, "info_mean/late": 1}
    logged = {k: v for row in rows("run") for k, v in row.items() if "/info" in k}
    assert logged == {f"{part}/{k}": v for part in ("train", "test") for k, v in expected.items()}
    assert last["test/info/t"] == 30
    assert evaluate("run=run", "episodes=2").items() >= expected.items()


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("table=t.xlsx", "Use .csv"),
        ("table=run/progress.csv", "Choose another name"),
        ("map=m.txt", "Use .png or"),
        ("goal=[1,2,3]", "goal has 3 numbers, and the environment's 2"),
        ("goal=[nan,0]", "finite"),
        ("goal=[0,0] env.wrappers=[{name:her.ext:ObservationNoise,std:1}]", "cannot be judged"),
        ("video_of=failures", "Add video=failures.mp4"),
        ("figure=f.png", "--multirun"),
        ("env.wrappers=[{name:her.ext:Latency,steps:-1}]", "steps must be a whole number"),
    ],
)
def test_bad_input(point, words, says):
    assert says in refusal(her("evaluate", point, "episodes=2", *words.split()))


@pytest.mark.slow
def test_a_run_that_ends_badly_says_what_it_saw():
    idle = "env.id=her/Pucks-v0", "env.kwargs.pucks=1", "steps=2500", *QUICK, "n_cycles=50"
    said = ok(her("train", *idle, "agent.lr=1e-9", "n_test_rollouts=10")).stderr
    assert "The effector, taken to be observation[0, 1], started 0." in said
    assert "The object moved in " in said
    assert "Success is within 0.05." in said
    assert "Doubt first: " in said


class Fenced(gym.Wrapper):
    """The point cannot get beyond x = -0.1."""

    def step(self, action):
        is_at_fence = self.unwrapped.position[0] > -0.2
        return self.env.step(np.array([-1 if is_at_fence else action[0], action[1]]))


class Stuck(gym.Wrapper):
    """In one episode of three, the point does not move."""

    def reset(self, **kwargs):
        seen, info = self.env.reset(**kwargs)
        self.is_free = self.np_random.random() < 2 / 3
        return seen, info

    def step(self, action):
        return self.env.step(action * self.is_free)


@pytest.mark.learning
@pytest.mark.parametrize(
    ("words", "doubt"),
    [
        ([f"env.wrappers=[{__name__}:Fenced]"], "these goals can be reached. In "),
        (["env.max_path_length=4"], "the time limit"),
        ([f"env.wrappers=[{__name__}:Stuck]"], "most failures never move"),
    ],
)
def test_the_first_doubt_names_the_cause(words, doubt):
    said = ok(her("train", "env.id=her/Point-v0", "steps=2500", "stop_at_success=0.95", *words))
    assert doubt in said.stderr.partition("Doubt first: ")[2]


@pytest.mark.slow
def test_runs_with_task_objects_are_labelled_by_their_classes():
    for folder, name in enumerate(["Alpha", "Omega"]):
        task = type(name, (library.GoalTask,), {})()
        brief = {key: json.loads(value) for key, value in (word.split("=") for word in QUICK)}
        library.train("point", task=task, steps=100, run_dir=f"runs/{folder}", **brief)
    printed = ok(her("plot", "runs")).stdout
    assert "| task=Alpha | 1 |" in printed
    assert "| task=Omega | 1 |" in printed


def test_a_rare_number_is_counted_among_failures_and_successes():
    rows = [{"success": won, "info_mean/bump": x} for won, x in [(0, 2), (0, 4), (1, None)]]
    figures = {"info/bump": 3, "info_mean/bump": 3, "info_share/bump": 2 / 3, "rows": rows}
    assert _number_in_words("bump", figures).startswith("occurs in 2 of 2 failures and 0 of 1 succ")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("check env.id=her/Pucks-v0 env.pucks=3", "is written env.kwargs.pucks"),
        ("check env.id=toys.py:Reach-v0", "without .py"),
        ("evaluate run=sweep", "such as sweep/0"),
        ("evaluate run=runs/fetch_push", "no checkpoint at runs/fetch_push. Check the path."),
        (f"evaluate {REACH} table=true", "table=true has no known ending"),
        (f"evaluate {REACH} table=progress.csv", "could overwrite a run's own log"),
    ],
)
def test_a_common_slip_gets_its_own_fix(words, says):
    Path("sweep/0/checkpoints").mkdir(parents=True)
    assert says in refusal(her(*words.split()))


def test_a_resume_says_why_a_run_that_met_its_target_goes_no_further():
    train("run", "env=point", *QUICK, "steps=300", "stop_at_success=0")
    assert "add stop_at_success=null" in ok(her("train", "resume=run", "steps=900")).stderr
