"""Choosing a device, on a machine that is said to have two GPUs."""

import contextlib
import sys

import pytest
import torch
from helpers import QUICK, problem, train
from torch.overrides import TorchFunctionMode

from her.app.saved import reopen
from her.nn.optim import flushing_denormals
from her.nn.vision import Standardise
from her.policy import load_actor, read_policy
from her.system.parallel import Parallel

WIDE = {"agent.critic_hidden": [512] * 3, "batch_size": 512}


@pytest.mark.parametrize(
    ("settings", "rank", "has_images", "expected"),
    [
        ({"device": "auto"}, 0, False, "cpu"),
        ({"device": "auto"}, 1, True, "cuda:1"),
        ({"device": "auto", **WIDE}, 0, False, "cuda:0"),
        ({"device": "cuda"}, 3, False, "cuda:1"),
        ({"device": "cuda:0"}, 1, False, "cuda:0"),
        ({"device": "cpu", **WIDE}, 0, True, "cpu"),
    ],
)
def test_each_rank_takes_its_own_gpu_if_that_pays(
    settings, rank, has_images, expected, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    parallel = Parallel()
    parallel.rank_on_host = rank
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: None)
    read = problem(
        "her/PixelPoint-v0" if has_images else "her/Point-v0", parallel=parallel, **settings
    )
    device = read.settings.device
    assert ("cpu" if device == "cpu" else read.situation.machine.gpu) == expected
    assert (read.settings.kernels == "torch") == (expected != "cpu")


def test_a_policy_is_tested_on_a_machine_that_lacks_its_runs_gpu(monkeypatch):
    train("run", "env=point", *QUICK, "steps=100")
    saved = read_policy("run", "latest")
    saved["settings"]["device"] = "cuda:3"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with contextlib.ExitStack() as resources:
        assert reopen(saved, load_actor(saved), resources).settings.device == "cpu"


def test_no_float64_reaches_a_gpu_since_apples_have_none():
    types = set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, _, arguments=(), keywords=None):
            result = function(*arguments, **keywords or {})
            if isinstance(result, torch.Tensor) and result.is_meta:
                types.add(result.dtype)
            return result

    standardise = Standardise((2,)).to("meta")
    with Watch():
        standardise(torch.zeros(3, 2, dtype=torch.float64))
    assert types == {torch.float32}


@pytest.mark.parametrize("flushing", [False, True])
def test_the_callers_choice_about_denormals_stays(flushing):
    torch.set_flush_denormal(flushing)
    try:
        with flushing_denormals():
            assert sys.float_info.min / 2 == 0
        assert (sys.float_info.min / 2 == 0) == flushing
    finally:
        torch.set_flush_denormal(False)
