"""Each fault gets one message, and leaves a checkpoint from which training goes on."""

import io
import json
import pickle
import re
import resource
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, curve, evaluate, her, ok, refusal, spawn, train

from her import HerError, load_policy
from her.store import archive

FAULTY = ["env.id=toys:Faulty-v0", *QUICK, "env.num_envs=1", "run_dir=run", "steps=500"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("env.kwargs.fault=diverge", "NaN in observation[1]"),
        ("env.kwargs.fault=diverge env.workers=1", "NaN in observation[1]"),
        ("env.kwargs.fault=die env.workers=1", "subprocess died (Killed)"),
        ("agent.lr=1e30", "became"),
    ],
)
def test_a_fault_in_training(settings, says):
    assert says in refusal(her("train", *FAULTY, *settings.split()))
    seen = dict.fromkeys(("observation", "achieved_goal", "desired_goal"), np.zeros(2))
    assert np.isfinite(load_policy("run", "latest")(seen)).all()


@pytest.mark.slow
def test_a_full_disk():
    """A limit on the size of files makes writes fail part of the way, as a full disk does."""
    train("whole", "env=point", *QUICK, "steps=400")
    train("run", "env=point", *QUICK, "steps=200")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))  # noqa: E731
    assert "Cannot write" in refusal(spawn("train", "resume=run", "steps=400", preexec_fn=limit))
    ok(her("train", "resume=run"))
    assert curve("run") == curve("whole")


def test_a_buffer_larger_than_memory_is_refused_with_a_size_that_fits():
    message = refusal(her("train", "env=point", "buffer_size=1e12"))
    assert not list(Path().iterdir())
    train("run", "env=point", *QUICK, "steps=50", re.search(r"(\S+) would fit", message)[1])


@pytest.mark.slow
def test_damaged_checkpoints():
    train("run", "env=point", *QUICK, "steps=200")
    best, latest = Path("run/checkpoints/best.npz"), Path("run/checkpoints/latest.npz")
    whole = best.read_bytes()
    for damaged in (whole[:5000], whole[:9000] + b"flipped" + whole[9007:], b""):
        best.write_bytes(damaged)
        assert "damaged" in refusal(her("evaluate", "run=run"))
    assert evaluate("run=run", "checkpoint=latest", "episodes=2")["episodes"] == 2
    next(Path("run/replay").iterdir()).unlink()
    assert "no replay segment" in refusal(her("train", "resume=run"))
    latest.unlink()
    assert "latest.npz is missing" in refusal(her("train", "resume=run"))


class Payload:
    def __reduce__(self):
        return open, ("ran", "w")


def test_loading_never_runs_code():
    header = {"format": 1, "kind": "checkpoint", "content": {"__array__": "0"}}
    np.savez("a.npz", header=np.frombuffer(json.dumps(header).encode(), "u1"), **{"0": [Payload()]})
    Path("b.npz").write_bytes(pickle.dumps(Payload()))
    for name in ("a.npz", "b.npz"):
        with pytest.raises(HerError, match="damaged"):
            load_policy(name)
    assert not Path("ran").exists()


def test_files_carry_a_format_and_a_later_one_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT", 4)
        archive.save(Path("new.npz"), "checkpoint", {})
    header = np.load(io.BytesIO(zipfile.ZipFile("new.npz").read("header.npy")))
    assert json.loads(header.tobytes())["format"] == 4
    with pytest.raises(HerError, match="has format 4, and this release reads up to 3"):
        load_policy("new.npz")


def test_a_tasks_weights_that_diverge_on_the_last_update_are_not_saved():
    words = "env=point", "task=rnd", "task.lr=1e39", "n_batches=1", "steps=300"
    assert "A weight became NaN" in refusal(her("train", *words))


def test_an_environment_sees_its_denormals_in_any_process():
    Path("faint.py").write_text("""if True:
        import gymnasium as gym, numpy as np
        class Faint(gym.RewardWrapper):
            def reward(self, reward):
                return float(np.float32(1e-30) * np.float32(1e-10) > 0)
    """)
    words = "env.id=Pendulum-v1", "env.max_path_length=10", "env.wrappers=[faint:Faint]", *QUICK
    last = train("run", *words, "env.workers=0", "steps=200")[-1]
    assert (last["train/env_return"], last["test/env_return"]) == (10, 10)
