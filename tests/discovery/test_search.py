"""What a run finds out about its task, on a pusher whose symmetries are known."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import scenes
import yaml
from helpers import LABELLED, QUICK, curve, her, labelled_episode, ok, problem, rows, spawn, train
from hypothesis import given, settings
from hypothesis import strategies as st

from her.app.memory import make_buffer
from her.app.search import make_search
from her.core.data import Episodes
from her.discovery.axes import find_axes, find_owners
from her.discovery.forms import from_setting
from her.discovery.guide import find_guide
from her.discovery.movement import TaskScale
from her.discovery.proposals import starts_on_a_floor
from her.discovery.steps import Steps, windows
from her.replay.buffer import EpisodeBuffer, row_type, to_rows
from her.replay.symmetry import Transform, Translation
from her.rollout.exploration import Exploration
from her.store import migrate
from her.training.experience import store

PUSHER = "scenes:DragPuck-v0"
ALL = {"mirror 0", "mirror 1", "swap 0-1"}
SCALE = TaskScale(radii=[0.05], episode_length=50)


def searched(env_id=PUSHER, steps=6000, search=None, **kwargs):
    """A search in the steps of held random actions."""
    read = problem(env_id, **{"env.kwargs": kwargs})
    rng, buffer = np.random.default_rng(0), make_buffer(read)
    explore = Exploration(read.spec.actions, 4, rng, noise_eps=0, random_eps=1, random_hold=3)
    still = np.zeros((4, read.spec.actions.width))
    episodes = read.collector(read.pool(4, workers=0)).collect_episodes(
        lambda seen, slots: explore(seen.o, still[slots], slots), steps // read.spec.horizon
    )
    store(Episodes.stack(episodes), read.task, buffer)
    search = search or make_search(read)
    search.run(buffer, steps)
    return search


def mirrors(search):
    return {name for name in search.symmetries if "translation" not in name}


def test_a_plain_pushers_symmetries_are_written_as_one_would_by_hand():
    found, plane = searched().symmetries, pytest.approx(3, abs=0.02)
    assert found["mirror 1"] == {
        "observation": {"reflect": {1: plane, 5: plane}, "negate": [3]},
        "goal": {"reflect": {1: plane}},
        "action": {"negate": [1]},
    }
    swapped = [pair[:2] for pair in found["swap 0-1"]["observation"]["swap"]]
    assert swapped == [[0, 1], [2, 3], [4, 5]]
    assert found["translation 0"]["observation"] == {0: 1, 4: 1}


@pytest.mark.parametrize("disguise", range(4))
def test_shuffled_and_rescaled_entries_hide_nothing(disguise):
    """The simulator, started from a mirrored state, must end where the mirror says."""
    search, env = searched(disguise=disguise), scenes.Pusher(disguise=disguise)
    assert mirrors(search) == ALL
    rng = np.random.default_rng(0)
    for name in ALL:
        symmetry, errors = from_setting(search.symmetries[name], (6, 2, 2)), []
        for _ in range(50):
            puck, u = rng.uniform(-0.4, 0.4, 2), rng.uniform(-1, 1, (1, 2))
            state = np.concatenate([puck + rng.uniform(-0.07, 0.07, 2), [0.05, -0.02], puck])
            before = env.shown(state)[None]
            after = symmetry.observation(env.step_from(before[0], u[0])[None])[0]
            mirrored = env.step_from(symmetry.observation(before)[0], symmetry.action(u)[0])
            errors.append(np.abs(env.hidden(after) - env.hidden(mirrored)).max())
        assert np.mean(errors) < 0.02  # a full action moves the effector by 0.1


@pytest.mark.slow
@pytest.mark.parametrize("flaw", ["gravity", "wall", "actuator", "reward"])
@pytest.mark.parametrize("disguise", [None, 5])
def test_only_the_flawless_axis_keeps_its_mirror(flaw, disguise):
    sound = scenes.Pusher(disguise=disguise).action_order[0]
    assert mirrors(searched(flaw=flaw, disguise=disguise)) == {f"mirror {sound}"}


def test_a_true_mirror_is_left_out_if_goals_always_lie_one_way():
    assert mirrors(searched(flaw="one way")) == {"mirror 0"}


def test_where_actions_are_targets_there_are_mirrors_and_no_translations():
    found = searched("scenes:Stage-v0").symmetries
    assert "mirror 0" in found
    assert not [name for name in found if "translation" in name]


def test_later_data_drop_a_symmetry():
    search = searched()
    assert mirrors(search) == ALL
    search.take_news()
    assert mirrors(searched(flaw="gravity", search=search)) == {"mirror 0"}
    assert "dropped mirror 1: it changes the dynamics, with" in "\n".join(search.take_news())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harms", "outcome"), [(["crash", None], "ending"), ([5, None], "reward"), ([5, 1], "reward")]
)
def test_rare_endings_and_penalties_refute_a_mirror(harms, outcome):
    search = searched("scenes:Pits-v0", 3000, harms=[harms[0]] * 2)
    assert mirrors(search) == {"mirror 0", "mirror 1"}
    assert mirrors(searched("scenes:Pits-v0", 3000, search, harms=harms)) == {"mirror 0"}
    (dropped,) = (line for line in search.take_news() if line.startswith("dropped"))
    assert re.match(rf"dropped mirror 1: it carries \d+ of \d+ steps .* {outcome} ", dropped)


@pytest.mark.slow
def test_no_symmetry_leaves_behind_what_moves_by_itself_and_may_be_hit():
    assert "mirror 1" in searched("scenes:Patrol-v0", 1800, dangerous=False).symmetries
    assert searched("scenes:Patrol-v0", 1800).symmetries == {}


def test_a_crash_stays_in_the_sample_as_the_buffer_grows():
    buffer = EpisodeBuffer(row_type(LABELLED), 10_000)
    for number in range(100):
        stored = to_rows(labelled_episode(number, 50), buffer.dtype)
        stored["task_r"], stored["crashed"][-2] = stored["goal_r"], number == 37
        buffer.add(stored)
    sample = windows(buffer, 8 * 51, np.random.default_rng(0))
    assert len(sample) == 8
    assert 37 in [window["o"][0, 0] for window in sample]


@pytest.mark.slow
@pytest.mark.parametrize("delay", [False, True])
def test_a_wind_that_is_weaker_than_the_noise_refutes_a_mirror(delay):
    assert mirrors(searched("scenes:Gusts-v0", delay=delay)) == {"mirror 1"}
    assert mirrors(searched("scenes:Gusts-v0", delay=delay, wind=0)) == ALL


@pytest.mark.slow
def test_a_hand_cannot_move_while_its_joints_stay():
    shift = {"observation": {0: 1, 4: 1}, "goal": {0: 1}, "most": 0.15}  # the hand and the puck
    search = make_search(problem("scenes:TwoLinks-v0"))
    search.load({"symmetries": json.dumps({"translation 0": shift})})
    assert searched("scenes:TwoLinks-v0", 3000, search).symmetries == {}
    assert re.search(
        r"dropped translation 0: it makes states that cannot occur, since .*joints\[",
        "\n".join(search.take_news()),
    )


@pytest.mark.slow
def test_the_guide_steers_a_hand_through_its_joints():
    """With both links 2 long and at a right angle, the first joint moves the hand by (-2, 2) and
    the second by (-2, 0). So (1, -1) moves it straight along the second axis.
    """
    guide = searched("scenes:TwoLinks-v0", 2000).guide
    o, ag = np.tile([0, 0, 0, np.pi / 2, 0, 0.4], (100, 1)), np.tile([0, 0.4], (100, 1))
    u = guide(o, ag, np.zeros((100, 2)), np.random.default_rng(0))
    assert u[u.any(axis=1)][0] == pytest.approx([1, -1], abs=0.15)


@pytest.mark.slow
def test_a_translation_moves_both_pucks():
    found = searched("scenes:Table-v0").findings()
    assert found["translation 0"] == "shifts hand[0], pucks[0, 2], achieved_goal[0, 2]"


@pytest.mark.slow
@pytest.mark.parametrize("differences", [False, True])
@pytest.mark.parametrize("wanted", [1, 2])
@pytest.mark.parametrize("steps", [1600, 6000])
def test_no_symmetry_leaves_a_puck_behind(differences, wanted, steps):
    found = searched("scenes:Table-v0", steps, wanted=wanted, differences=differences).findings()
    found.pop("a guide", None)
    assert found or not differences
    for name, text in found.items():
        assert re.search(r" pucks\[(0, 2|1, 3)\]", text), name


@pytest.mark.slow
@pytest.mark.parametrize("sensor", [{"noise": 0.002}, {"wild": 0.003}])
def test_noise_and_wild_readings_change_no_finding(sensor):
    exact, search = searched(reach=0.1), searched(reach=0.1, **sensor)
    assert mirrors(exact) == ALL
    assert search.findings() == exact.findings()
    assert search.guide.share == pytest.approx(exact.guide.share, abs=0.04)
    assert search.symmetries["mirror 0"]["goal"]["reflect"] == {0: pytest.approx(3, abs=0.03)}
    assert search.symmetries["translation 0"]["most"] == pytest.approx(0.15, abs=0.01)


@pytest.mark.slow
def test_a_maze_keeps_only_its_own_mirror():
    assert mirrors(searched("PointMaze_UMaze-v3", 12000)) == {"mirror 1"}


@pytest.mark.slow
def test_fetch_is_mirrored_across_the_table_and_not_up_and_down():
    search = searched("FetchPush-v4", 4000)
    assert mirrors(search) == ALL
    plane = pytest.approx(0.749, abs=0.01)
    assert search.symmetries["mirror 1"]["observation"]["reflect"] == {1: plane, 4: plane}


def test_the_guide_leads_to_the_puck_and_only_where_the_goal_lies_still():
    guide = searched(reach=0.06).guide
    o, ag = np.tile([3, 3, 0, 0, 3.4, 2.8], (1000, 1)), np.tile([3.4, 2.8], (1000, 1))
    u = guide(o, ag, np.zeros((1000, 2)), np.random.default_rng(0))
    guided = u[u.any(axis=1)]
    assert len(guided) == pytest.approx(1000 * guide.share, abs=50)
    assert guided[0] == pytest.approx([1, -0.5], abs=0.15)
    assert searched("toys:Reach-v0", 2000).guide is None


@pytest.mark.parametrize(("touched", "share"), [(2, 0.36), (10, 0.2), (15, 0.1), (16, None)])
def test_the_guide_fades_as_more_episodes_move_the_object(touched, share):
    steps = Steps([slid(moves_puck=i < touched, seed=i) for i in range(20)], SCALE)
    guide = find_guide(steps, [])
    assert (guide and guide.share) == pytest.approx(share)


def slid(moves_puck, seed, start=0.0, goal=1.0):
    """An episode on a line. The effector passes the puck in one step, and may move it."""
    floats = [(name, "f4", (1,)) for name in ("o", "u", "g", "ag")]
    rows = np.zeros(11, [*floats, ("t", int), ("left", int)])
    rows["t"], rows["left"], rows["g"], rows["ag"] = range(11), range(10, -1, -1), goal, start
    rows["o"][:, 0] = np.random.default_rng(seed).uniform(1, 2, 11) * (rows["t"] != 5)
    rows["u"][:-1] = np.diff(rows["o"], axis=0)
    rows["ag"][5:] += 0.1 * moves_puck
    return rows


@pytest.mark.parametrize(
    ("starts", "goals", "rests"),
    [
        ([0, 0], [0, 1], True),
        ([1, 1], [0, 1], True),
        ([0, 0], [-1, 1], False),
        ([0, 1], [0, 1], False),
    ],
)
def test_an_object_rests_where_it_always_starts_with_no_goal_beyond(starts, goals, rests):
    episodes = [slid(True, 0, start, goal) for start, goal in zip(starts, goals, strict=True)]
    assert starts_on_a_floor(Steps(episodes * 5, SCALE), anchor=1) == rests
    assert not starts_on_a_floor(Steps(episodes, SCALE), anchor=1)  # too few to tell


def test_a_translation_off_a_floor_is_dropped():
    search = searched()
    assert "translation 1" in search.symmetries
    found = searched(flaw="floor", search=search).symmetries
    assert [name for name in found if "translation" in name] == ["translation 0"]


def test_an_object_that_was_never_touched_has_no_axis():
    """Its position is tied to the effector's by their difference, which is observed too."""
    read = problem("FetchPickAndPlace-v4")
    rng, buffer = np.random.default_rng(0), make_buffer(read)
    episodes = read.collector(read.pool(4, workers=0)).collect_episodes(
        lambda seen, slots: rng.uniform([-1, -1, 1, 0], [1, 1, 1, 0], (len(slots), 4)), 20
    )
    store(Episodes.stack(episodes), read.task, buffer)
    steps = Steps(windows(buffer, 2000, rng), TaskScale([0.05] * 3, 50))
    assert find_axes(steps, find_owners(steps)) == []


@pytest.mark.parametrize("sensor", [{"noise": 0.002}, {"wild": 0.02}])
def test_the_probe_sees_an_object_through_a_poor_sensor(sensor):
    goals = problem(PUSHER, **{"env.kwargs": {"reach": 0.06, **sensor}}).situation.facts.goals
    assert goals.is_object
    assert not goals.actions_are_targets


@pytest.mark.slow
def test_a_run_names_its_findings_and_they_serve_as_a_preset():
    words = f"env.id={PUSHER}", *QUICK, "n_cycles=10", "warmup_steps=4000", "steps=4000"
    said = ok(her("train", *words, "run_dir=run")).stdout
    assert "found mirror 1: mirrors observation[1, 3, 5], achieved_goal[1], action[1]\n" in said
    assert "found translation 0: shifts observation[0, 4], achieved_goal[0]\n" in said
    result = ok(her("train", "env=run/symmetries.yaml", *words))
    assert "knows the task's symmetry" in result.stdout
    assert "looks wrong" not in result.stderr
    assert len(yaml.safe_load(Path("run/symmetries.yaml").read_text())["symmetry"]) == 3

    flawed = ok(her("train", "env=run/symmetries.yaml", *words, "env.kwargs.flaw=gravity")).stderr
    assert flawed.count("symmetry[1] looks wrong") == 1
    assert "symmetry[0]" not in flawed


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_findings_resume_exactly(ranks):
    words = f"env.id={PUSHER}", "env.kwargs.reach=0.06", "n_batches=4", "n_cycles=10"
    words += "n_test_rollouts=4", "n_confirm_rollouts=0"
    ok(spawn("train", *words, "steps=4000", "run_dir=whole", ranks=ranks))
    assert "found " in ok(spawn("train", *words, "steps=2000", "run_dir=parts", ranks=ranks)).stdout
    ok(spawn("train", "resume=parts", "steps=4000", ranks=ranks))
    assert curve("parts") == curve("whole")
    assert Path("parts/symmetries.yaml").read_text() == Path("whole/symmetries.yaml").read_text()


@pytest.mark.slow
def test_where_nothing_is_found_the_run_is_the_same_as_without_a_search():
    words = "env.id=scenes:Lopsided-v0", *QUICK, "n_cycles=20", "steps=4000"
    train("on", *words), train("off", *words, "symmetry=[]", "guide=null")
    assert "time/search_s" in rows("on")[-1]
    assert curve("on") == curve("off")


@pytest.mark.learning
def test_findings_make_fetch_learn_sooner():
    words = "env.id=FetchPush-v4", "steps=10000", "n_cycles=100", "n_test_rollouts=50"
    words += ("n_confirm_rollouts=0",)
    on, off = train("on", *words), train("off", *words, "symmetry=[]", "guide=null")
    assert on[-1]["test/success_rate"] > off[-1]["test/success_rate"] + 0.3


@pytest.mark.slow
def test_an_object_that_lies_still_gets_twice_the_updates():
    def updates(env_id, *more):
        words = f"env.id={env_id}", "steps=400", "n_test_rollouts=1", "n_confirm_rollouts=0"
        return train(f"{env_id[:3]}{len(more)}", *words, *more)[-1]["updates"]

    assert updates("FetchPush-v4") == 2 * updates("FetchPush-v4", "n_batches=50") == 200
    assert updates("toys:Reach-v0") == 150


@settings(derandomize=True, max_examples=50)
@given(st.floats(0.01, 100), st.sampled_from([-1, 1]), st.floats(-10, 10))
def test_a_swap_between_units_undoes_itself(ratio, sign, offset):
    mirror, x = (
        Transform.from_setting(3, swap=[[0, 2, sign * ratio, offset]]),
        np.array([[1.0, 2.0, 3.0]]),
    )
    assert mirror(x)[0, :2] == pytest.approx([3 * sign * ratio + offset, 2])
    assert mirror(mirror(x)) == pytest.approx(x)


def test_a_translation_moves_each_entry_at_its_rate():
    of_o, of_goal = Translation({0: 100, 2: -1}, [1], most=1).rates(3, 2)
    assert (of_o.tolist(), of_goal.tolist()) == ([100, 0, -1], [0, 1])


def test_a_guide_of_format_2_steers_as_it_did():
    stored = {"action": [0, 1], "entry": [0, 1], "anchor": [0, 1], "base": [0, 0.1]}
    state = migrate.search_state({"approach": stored | {"slope": [1, 1], "gain": [0.1, -0.2]}})
    search = make_search(problem(PUSHER))
    search.load(state)
    u = search.guide(
        np.zeros((100, 6)), np.full((100, 2), 0.4), np.zeros((100, 2)), np.random.default_rng(0)
    )
    assert u[u.any(axis=1)][0] == pytest.approx([1, -0.625])  # 4 and -2.5 steps away
    assert search.guide.share == 0.4
