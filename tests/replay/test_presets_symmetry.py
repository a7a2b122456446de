from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import yaml
from helpers import ROOT, batch, her, problem

from her.app.knowledge import make_symmetries, make_translations
from her.core.validation import validate
from her.replay.augmentation import Augmentation
from her.replay.symmetry import Symmetry
from her.settings.schema import Settings

# Positions and velocities in the plane, and the object's turn about the vertical.
MOVING = [0, 1, 3, 4, 6, 7, 13, 14, 15, 19, 20, 21]
# The object hardly tilts, so only an exact mirror shows its roll, its pitch and the pitch's rate.
TILTING = [11, 12, 18]


def preset(name, task="goal"):
    config = yaml.safe_load(her("train", f"env={name}", "--cfg", "job", "--resolve").stdout)
    read = problem(config["env"]["id"], task)
    return (
        replace(read.situation, settings=validate(Settings, config)),
        read.spec,
        read.env.unwrapped,
    )


def collisions(env):
    """Places of gripper and object, and actions that make them collide, from ten directions."""
    start = np.append(env.initial_gripper_xpos[:2], 0.425)
    for angle in np.linspace(0.2, 6, 10):
        ahead = np.array([np.cos(angle), np.sin(angle), 0])
        aim = np.append(0.5 * ahead + 0.08 * np.array([-ahead[1], ahead[0], 0]), -1)
        yield np.array([start, start + 0.09 * ahead]), np.tile(aim, (8, 1))


def path(env, points, actions):
    gripper, place = points
    seen = env.reset(seed=0)[0]
    position = env.data.joint("object0:joint").qpos
    position[1] = 1.0  # out of the gripper's way
    for _ in range(8):
        closer = np.append((gripper - seen["observation"][:3]) / 0.05, -1).clip(-1, 1)
        seen = env.step(closer)[0]
    position[:2] = place[:2]
    return np.array([env.step(action)[0]["observation"] for action in actions])


def assert_alike(pairs, faint=()):
    ours, theirs = map(np.concatenate, zip(*pairs, strict=True))
    assert np.abs(ours - theirs)[:, :9].mean() < 0.003
    # An entry with the wrong sign would be anticorrelated with its image.
    agreement = {i: np.corrcoef(ours[:, i], theirs[:, i])[0, 1] for i in [*MOVING, *faint]}
    assert all(r > (0.1 if i in faint else 0.3) for i, r in agreement.items()), agreement


@pytest.mark.parametrize("name", ["fetch_push", "fetch_pick_and_place", "fetch_slide"])
def test_declared_symmetries_hold_in_the_simulator(name):
    """From mirrored states, mirrored actions give the mirrored path through a collision."""
    settings, spec, env = preset(name)
    symmetries = make_symmetries(settings, spec)
    assert symmetries
    for mirror in symmetries:
        pairs = (
            (
                mirror.observation(path(env, points, actions)),
                path(env, mirror.goal(points), mirror.action(actions)),
            )
            for points, actions in collisions(env)
        )
        assert_alike(pairs, faint=TILTING if mirror is symmetries[0] else ())


def test_declared_translations_hold_in_the_simulator():
    settings, spec, env = preset("fetch_slide")
    translations, rng = make_translations(settings, spec), np.random.default_rng(0)
    assert translations

    def pair(translation, points, actions):
        o, origin = path(env, points, actions), np.zeros((1, 3))
        zeros = {"o": 0 * o[:1], "o2": 0 * o[:1], "g": origin, "ag": origin, "ag2": origin}
        shift = Augmentation([translation], (25, 3, 4))(batch(1, u=np.zeros((1, 4)), **zeros), rng)
        return o + shift.o, path(env, points + shift.g, actions)

    for translation in translations:
        assert_alike(pair(translation, *collision) for collision in collisions(env))


@pytest.mark.slow
def test_lanros_objects_may_come_in_either_order():
    settings, spec, env = preset("lanro_reach", "language")
    (symmetry,) = make_symmetries(settings, spec)
    seen = env.reset(seed=0)[0]["observation"]
    env.task.obj_indices_selection = env.task.obj_indices_selection[::-1]
    other = env._get_obs()["observation"]
    assert not np.array_equal(seen, other)
    assert np.array_equal(symmetry.observation(seen[None])[0], other)


ANT = yaml.safe_load((ROOT / "conf/env/ant_maze.yaml").read_text())


@pytest.mark.parametrize("symmetry", ANT["symmetry"])
def test_the_ants_mirrors_hold_in_the_simulator(symmetry):
    ant, rng = gym.make("Ant-v5").unwrapped, np.random.default_rng(0)
    state, goal, action = vars(Symmetry.from_setting(symmetry, (27, 2, 8))).values()

    def step(o, u):
        ant.reset(seed=0)
        ant.set_state(np.r_[0, 0, o[0, :13]], o[0, 13:])
        return ant.step(u[0])[0][None, :27], ant.data.qpos[None, :2].copy()

    ant.reset(seed=0)
    for _ in range(20):
        o = ant.step(rng.uniform(-0.5, 0.5, 8))[0][None, :27]
    u = rng.uniform(-0.5, 0.5, (1, 8))
    (o2, place), (mirrored_o2, mirrored_place) = step(o, u), step(state(o), action(u))
    assert mirrored_o2 == pytest.approx(state(o2), abs=1e-3)
    assert mirrored_place == pytest.approx(goal(place), abs=1e-5)
