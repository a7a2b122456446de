import numpy as np
import pytest
import yaml
from helpers import her, problem

from her.config.knowledge import make_symmetries
from her.config.schema import Settings
from her.config.validation import validate

# Positions and velocities in the plane, and the object's turn about the vertical.
MOVING = [0, 1, 3, 4, 6, 7, 13, 14, 15, 19, 20, 21]


@pytest.mark.parametrize("preset", ["fetch_push", "fetch_pick_and_place", "fetch_slide"])
def test_declared_symmetries_hold_in_the_simulator(preset):
    """From mirrored states, mirrored actions give the mirrored path through a collision."""
    config = yaml.safe_load(her("train", f"env={preset}", "--cfg", "job", "--resolve").stdout)
    read = problem(config["env"]["id"])
    env = read.env.unwrapped

    def path(gripper, place, actions):
        seen = env.reset(seed=0)[0]
        env.data.joint("object0:joint").qpos[:2] = place[:2]
        for _ in range(8):
            seen = env.step(np.append((gripper - seen["observation"][:3]) / 0.05, -1).clip(-1, 1))[
                0
            ]
        return np.array([env.step(action)[0]["observation"] for action in actions])

    symmetries = make_symmetries(validate(Settings, config), read.spec)
    assert symmetries
    start = np.append(env.initial_gripper_xpos[:2], 0.425)
    for symmetry in symmetries:
        ours, theirs = [], []
        for angle in np.linspace(0.2, 6, 10):
            ahead = np.array([np.cos(angle), np.sin(angle), 0])
            aim = np.append(0.5 * ahead + 0.08 * np.array([-ahead[1], ahead[0], 0]), -1)
            points, actions = np.array([start, start + 0.09 * ahead]), np.tile(aim, (8, 1))
            ours.append(symmetry.observation(path(*points, actions)))
            theirs.append(path(*symmetry.goal(points), symmetry.action(actions)))
        ours, theirs = np.concatenate(ours), np.concatenate(theirs)
        assert np.abs(ours - theirs)[:, :9].mean() < 0.003
        # An entry with the wrong sign would be anticorrelated with its image.
        agreement = {i: np.corrcoef(ours[:, i], theirs[:, i])[0, 1] for i in MOVING}
        assert min(agreement.values()) > 0.3, agreement


def test_lanros_objects_may_come_in_either_order():
    config = yaml.safe_load(her("train", "env=lanro_reach", "--cfg", "job", "--resolve").stdout)
    read = problem(config["env"]["id"], "language")
    (symmetry,) = make_symmetries(validate(Settings, config), read.spec)
    env = read.env.unwrapped
    seen = env.reset(seed=0)[0]["observation"]
    env.task.obj_indices_selection = env.task.obj_indices_selection[::-1]
    other = env._get_obs()["observation"]
    assert not np.array_equal(seen, other)
    assert np.array_equal(symmetry.observation(seen[None])[0], other)
