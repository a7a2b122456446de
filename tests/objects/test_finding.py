"""Which entries a run takes for which object."""

import numpy as np
import pytest
import tables
from helpers import QUICK, her, ok, problem, refusal


def found(env_id, **kwargs):
    given = {f"env.kwargs.{key}": value for key, value in kwargs.items()}
    return problem(env_id, may_guess=True, **given).spec.objects


@pytest.mark.parametrize("order", range(3))
@pytest.mark.parametrize(
    "kwargs",
    [{}, {"noise": 0.003}, {"offsets": False}, {"tolerance": "joint", "noise": 0.001}],
    ids=str,
)
def test_order_units_noise_and_offsets_do_not_matter(order, kwargs):
    env = tables.Disguised(order, **kwargs)
    objects = found("tables:Disguised-v0", order=order, **kwargs)
    goals, own = env.of_goal[np.array(objects.goals)], env.of_o[np.array(objects.own)]
    pucks = goals[:, :1] // 2
    assert sorted(pucks.ravel()) == [0, 1, 2]
    assert sorted(goals[0] - 2 * pucks[0]) == [0, 1]
    assert (goals - 2 * pucks == goals[0] - 2 * pucks[0]).all()  # the same axis in each column
    assert sorted(own[0] - 2 * pucks[0]) == [2, 3, 8, 9][: 2 + 2 * kwargs.get("offsets", True)]
    assert (own - 2 * pucks == own[0] - 2 * pucks[0]).all()
    assert sorted(env.of_o[list(objects.shared)]) == [0, 1]
    assert objects.alike
    radius = 0.09 / 3**0.5 if "tolerance" in kwargs else 0.05
    assert objects.radii == pytest.approx([radius] * 2)


@pytest.mark.parametrize("reward", ["all", "count", "dense"])
def test_any_kind_of_reward(reward):
    objects = found("her/Pucks-v0", reward=reward)
    assert (objects.goals, objects.effector, objects.up) == (((0, 1), (2, 3)), (0, 1), (0, 0))
    assert objects.radii_are_guessed == (reward == "dense")


@pytest.mark.slow
def test_cubes_that_drop_at_the_start_and_are_to_be_stacked():
    objects = found("panda_gym:PandaStack-v3")
    assert objects.goals == ((0, 1, 2), (3, 4, 5))
    assert objects.own == (tuple(range(7, 19)), tuple(range(19, 31)))
    assert (objects.effector, objects.up, objects.settling) == ((0, 1, 2), (0, 0, 1), 3)
    assert objects.radii == pytest.approx([0.1 / 2**0.5] * 3)


@pytest.mark.parametrize(
    ("env_id", "reason"),
    [
        ("tables:Pose-v0", "the goal's entries moved as one body"),
        ("HandReach-v3", "no object is seen to lie still"),
        ("her/Point-v0", "too few entries"),
    ],
)
def test_one_body_is_not_split(env_id, reason):
    made = problem(env_id, may_guess=True)
    assert made.spec.objects is None
    assert [reason in d.reason for d in made.decisions if "objects" in d.values] == [True]


def test_a_puck_that_answers_otherwise_is_not_alike():
    made = problem("tables:Heavy-v0", may_guess=True)
    assert not made.spec.objects.alike
    assert made.spec.for_networks.observations.o[-1].name == "which"


def test_a_nested_goal_names_its_objects():
    objects = found("tables:Named-v0")
    assert (objects.goals, objects.own) == (((0, 1), (2, 3)), ((4, 5, 8, 9), (2, 3, 6, 7)))


def test_keys_that_are_axes_are_no_objects():
    assert found("tables:ByAxis-v0").goals == ((0, 2), (1, 3))


def test_a_row_of_starts_is_no_floor_and_hides_no_offsets():
    objects = found("tables:Row-v0")
    assert (objects.up, objects.shared) == ((0, 0), (0, 1))


@pytest.mark.slow
def test_the_kitchen_trains_with_hindsight():
    tasks = "env.kwargs.tasks_to_complete=[microwave,kettle]"
    brief = "steps=300", "env.max_path_length=10", *QUICK
    said = ok(her("train", "env.id=FrankaKitchen-v1", tasks, *brief))
    assert "objects=[[0,1,2,3,4,5,6],[7]]" in said.stderr
    assert "hindsight    on" in said.stdout


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("objects=[[0,1],[2]]", "each of the goal's entries 0 to 3 once"),
        ("env.test_kwargs.pucks=3", "cannot change the number of objects"),
        ("objects=[[0,1,2,3]]", "two or more objects"),
        ("objects=[[0,1],[1,2,3]]", "each of the goal's entries 0 to 3 once"),
        ("objects=[[0,1],[2,3]] history=2", "objects cannot be used: the policy remembers"),
        ("objects=[[0,1],[2,3]] agent=es", "objects cannot be used: agent=es has no replay"),
        ("objects=[[0,1],[2,3]] input_entries=[0]", "input_entries is set"),
        ("objects=[[0,1],[2,3]] model=true", "model cannot be used: the policy places several"),
    ],
)
def test_what_cannot_work_is_refused(words, says):
    assert says in refusal(her("train", "env.id=her/Pucks-v0", *words.split()))
