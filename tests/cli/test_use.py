"""Evaluating, loading and exporting policies."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import onnxruntime
import pytest
from helpers import QUICK, evaluate, her, ok, refusal, spawn, train
from PIL import Image

from her import HerError, load_policy
from her.envs.make import Registered
from her.policy import pretrained_names

LEAST = {
    "fetch_reach": 0.95,
    "fetch_push": 0.85,
    "fetch_pick_and_place": 0.85,
    "fetch_slide": 0.55,
    "hand_reach": 0.75,
}


@pytest.mark.parametrize("name", pretrained_names())
def test_pretrained_policies_score(name):
    assert evaluate(f"pretrained={name}", "episodes=40")["success_rate"] >= LEAST[name]


def test_json_is_all_of_the_output_and_video_needs_no_display():
    words = "evaluate", "pretrained=fetch_reach", "episodes=1", "json=true", "video=a b.mp4"
    figures = json.loads(ok(spawn(*words, env={"DISPLAY": ""})).stdout)
    assert (figures["success_rate"], figures["episodes"]) == (1, 1)
    assert figures["success_interval"] == pytest.approx([1 / 4.8415, 1], abs=1e-4)
    frames = [
        np.frombuffer(frame, "u1") for frame in list(imageio_ffmpeg.read_frames("a b.mp4"))[1:]
    ]
    assert len(frames) == 50
    assert frames[0].std() > 20
    assert not np.array_equal(frames[0], frames[-1])


OWN_RENDERER = """
import gymnasium, mujoco
from her.envs.builtin.point import Point

class Filmed(Point):
    def render(self):
        xml = "<mujoco><worldbody><light/><geom size='1'/></worldbody></mujoco>"
        model = mujoco.MjModel.from_xml_string(xml)
        with mujoco.Renderer(model, 32, 32) as renderer:
            return renderer.render()

gymnasium.register("Filmed-v0", Filmed, max_episode_steps=2)
if __name__ == "__main__":
    import her
    her.train("Filmed-v0", steps=4, n_test_rollouts=1, n_confirm_rollouts=0, run_dir="run")
    her.evaluate("run", episodes=1, video="first.gif", video_episodes=1)
"""


def test_an_environment_that_imports_mujoco_at_its_top_is_filmed_without_a_display():
    Path("filmed.py").write_text(OWN_RENDERER)
    headless = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    ok(subprocess.run([sys.executable, "filmed.py"], env=headless, capture_output=True, text=True))
    assert Image.open("first.gif").size == (32, 32)


def test_a_broken_opengl_names_the_packages():
    broken = {"DISPLAY": "", "__EGL_VENDOR_LIBRARY_FILENAMES": "/nowhere"}
    result = spawn("evaluate", "pretrained=fetch_reach", "video=a.gif", env=broken)
    assert "apt-get install libegl1" in refusal(result)


def test_skills_are_shown_one_or_all():
    train("run", "env=point", "task=diayn", *QUICK, "steps=100")
    one, every = (
        evaluate("run=run", f"skill={s}", "episodes=8", "video=v.gif") for s in (2, "all")
    )
    assert one["mean_return"] != every["mean_return"]
    assert Image.open("v.gif").size == (320, 320)
    assert "Choose 0 to 7" in refusal(her("evaluate", "run=run", "skill=8"))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("", "run=DIR or pretrained=NAME"),
        ("run=nowhere", "no checkpoint at nowhere"),
        ("pretrained=fetch_psh", "Did you mean fetch_push?"),
        ("pretrained=fetch_reach episods=3", "Did you mean episodes?"),
        ("pretrained=fetch_reach episodes=0", "episodes is 0"),
        ("pretrained=fetch_reach video=a.avi", ".mp4 or .gif"),
        ("pretrained=fetch_reach render=true", "no display"),
        ("pretrained=fetch_reach env.id=FetchPush-v4", "observation size is 10"),
        ("pretrained=fetch_reach member=1", "no member 1"),
    ],
)
def test_bad_input(arguments, says, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert says in refusal(her("evaluate", *arguments.split()))


def observations(env_id, n):
    env = Registered(env_id)()
    singles = [env.reset(seed=seed)[0] for seed in range(n)]
    if not isinstance(env.observation_space, gym.spaces.Dict):
        return singles, np.stack(singles)
    return singles, {key: np.stack([single[key] for single in singles]) for key in singles[0]}


def test_a_policy_takes_single_and_batched_observations_and_acts_in_the_environments_units():
    train("run", "env.id=toys:SkewedActions-v0", *QUICK, "steps=200")
    policy, (singles, batch) = load_policy("run"), observations("toys:SkewedActions-v0", 5)
    actions = policy(batch)
    assert actions == pytest.approx(np.stack([policy(single) for single in singles]), abs=1e-4)
    assert (actions >= [0, -30]).all()
    assert (actions <= [0.01, 10]).all()
    with pytest.raises(HerError, match=r"'observation' has shape \(3,\)"):
        policy(singles[0] | {"observation": np.zeros(3)})


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("toys:FarAndLarge-v0", "agent=sac"),
        ("toys:SkewedActions-v0", "task=diayn"),
        ("toys:Reach-v0", "task=toys:Wind"),
        ("CartPole-v1", "agent=reinforce"),
        ("her/LanguageReach-v0", "task=language"),
    ],
)
def test_an_exported_policy_acts_like_ours(env_id, settings):
    train("run", f"env.id={env_id}", *settings.split(), *QUICK, "steps=200")
    ok(her("export", "run", "--out", "policy.onnx"))
    assert list(Path().glob("policy*")) == [Path("policy.onnx")]
    session, policy = onnxruntime.InferenceSession("policy.onnx"), load_policy("run")
    vocabulary = json.loads(session.get_modelmeta().custom_metadata_map["vocabulary"])
    for n in (1, 7):
        batch = observations(env_id, n)[1]
        skill = {"skill": np.arange(n)} if "diayn" in settings else {}
        skill |= {"skill": np.full((n, 2), 0.3)} if "Wind" in settings else {}
        expected = policy(batch, **skill)
        feed = (batch if isinstance(batch, dict) else {"observation": batch}) | skill
        if vocabulary:
            words = [[vocabulary.index(w) for w in text.split()] for text in feed["instruction"]]
            feed["instruction"] = np.pad(words, [(0, 0), (0, 12)])
        (action,) = session.run(["action"], {i.name: feed[i.name] for i in session.get_inputs()})
        assert action.shape == expected.shape
        assert action == pytest.approx(expected, abs=1e-5)


SERVER = """
import importlib.util, json, sys
import numpy as np, onnxruntime
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("her")
session = onnxruntime.InferenceSession("push.onnx")
for line in sys.stdin:
    inputs = {name: np.array([value]) for name, value in json.loads(line).items()}
    print(session.run(["action"], inputs)[0][0].tolist(), flush=True)
"""


def test_an_exported_policy_succeeds_alike_with_only_onnx_runtime_and_numpy():
    ok(her("export", "fetch_push", "--out", "push.onnx"))
    venv.create("bare")
    (site,) = Path("bare").glob("lib/*/site-packages")
    for pattern in ("numpy", "numpy.libs", "onnxruntime"):
        for folder in Path(sysconfig.get_path("purelib")).glob(pattern):
            (site / folder.name).symlink_to(folder)
    ours, env = load_policy("fetch_push"), Registered("FetchPush-v4")()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def exported(observation):
        print(json.dumps(observation, default=list), file=server.stdin, flush=True)
        action = np.array(json.loads(server.stdout.readline()), np.float32)
        assert action == pytest.approx(ours(observation), abs=1e-5)
        return action

    def succeeds(policy, seed):
        observation = env.reset(seed=seed)[0]
        for _ in range(50):
            observation, *_, info = env.step(policy(observation))
        return bool(info["is_success"])

    with subprocess.Popen(["bare/bin/python", "-I", "-c", SERVER], **pipes) as server:
        theirs = sum(succeeds(exported, seed) for seed in range(25))
    # Contacts amplify the actions' rounding, so single episodes may end otherwise.
    assert theirs == pytest.approx(sum(succeeds(ours, seed) for seed in range(25)), abs=3)
    assert theirs >= 20
