import numpy as np
import pytest
from helpers import problem

from her.envs.make import Registered
from her.envs.shortcut import add_shortcut


@pytest.mark.parametrize(
    "env_id",
    ["FetchPush-v4", "FetchPickAndPlace-v4", "HandManipulateEgg-v1", "highway_env:parking-v0"],
)
def test_the_shortcut_changes_no_bit(env_id):
    usual, quick = Registered(env_id)(), Registered(env_id)()
    assert add_shortcut(quick)
    np.testing.assert_equal(quick.reset(seed=3)[0], usual.reset(seed=3)[0])
    usual.action_space.seed(3)
    for _ in range(30):
        action = usual.action_space.sample()
        np.testing.assert_equal(quick.step(action), usual.step(action))


def test_helpers_that_give_other_values_are_left_alone(monkeypatch):
    env = Registered("FetchReach-v4")()
    usual = env.unwrapped._utils.robot_get_obs
    monkeypatch.setattr(env.unwrapped._utils, "robot_get_obs", lambda *a: usual(*a)[::-1])
    assert not add_shortcut(env)


def test_parking_steps_without_pandas(monkeypatch):
    env = Registered("highway_env:parking-v0")()
    add_shortcut(env)
    env.reset(seed=0)
    monkeypatch.delattr("pandas.DataFrame.from_records")
    assert env.step(np.ones(2))[0]["observation"][2:4].any()


@pytest.mark.parametrize("wanted", [True, False])
def test_only_training_takes_it(wanted):
    read = problem("FetchReach-v4", **{"env.shortcut": wanted})
    training, tests = read.training_collector().pool, read.shared_pool(2)
    # An environment that has the shortcut cannot get it again.
    assert {bool(add_shortcut(adapter.env)) for adapter in training._envs} == {not wanted}
    assert all(add_shortcut(adapter.env) for adapter in tests._envs)
