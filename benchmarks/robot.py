"""The figures of docs/real-robot.md: python benchmarks/robot.py CASE ... [--seeds 0 1 2]

Each line has a run's success at fixed steps, on episodes that neither trained nor chose a policy.
Runs are kept under --out, and KEY=VALUE words go to all of them.
"""

import argparse
import contextlib
import os
import subprocess
import sys
from pathlib import Path

from trainings import parse, train

import her

EXAMPLES = Path(__file__).parents[1] / "examples"
ARM, PUSH = "env.id=arm_sim:ArmSim-v0", "env.id=changed:FetchPush-v0"
REAL = "env.id=arm_driver:Arm-v0 env.real=true history=2"
TORQUE = f"{ARM} env.kwargs.control=torque env.kwargs.speeds=false env.kwargs.latency=0"
# Settings; steps between the policies that are tested; how many of those there are.
CASES = {
    "clock": (REAL, 3000, 4),
    "no_resets": (REAL, 3000, 4),
    "history": (f"{TORQUE} history=4", 5000, 5),
    "no_history": (TORQUE, 5000, 5),
    "arm_same": (f"{ARM} history=2 init_from={{source}}", 1000, 4),
    "arm_changed": (f"{ARM} history=2 init_from={{source}} env.kwargs.twist=0.7", 500, 8),
    "arm_scratch": (f"{ARM} history=2 env.kwargs.twist=0.7", 3000, 6),
    "push_same": (f"{PUSH} init_from=fetch_push env.kwargs.twist=0", 2000, 3),
    "push_changed": (f"{PUSH} init_from=fetch_push env.kwargs.twist=0.9", 2000, 4),
    "push_scratch": (f"{PUSH} env.kwargs.twist=0.9", 6000, 4),
}
FEW_TESTS = "n_test_rollouts=10 n_cycles=1000 n_confirm_rollouts=0 env.workers=0"  # one, at the end


@contextlib.contextmanager
def controller(socket: Path, resets: bool):
    """It prints the delays that it saw."""
    words = [sys.executable, EXAMPLES / "arm_controller.py", socket, f"resets={resets}"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.terminate()
            print(process.stdout.read(), end="")


def success(policy: Path | str, folder: Path, episodes: int) -> str:
    """In the run's environment, but always in a simulator, and with the puck set anew."""
    env = her.load_run(folder).settings["env"]
    kwargs = {k: v for k, v in env["kwargs"].items() if k != "address"}
    env_id = env["id"].replace("arm_driver:Arm", "arm_sim:ArmSim")
    other = {"env.kwargs": kwargs, "env.real": False}
    figures = her.evaluate(policy, env=env_id, episodes=episodes, settings=other)
    return f"{figures['success_rate']:.0%}"


def measure(case: str, seed: int, out: Path, episodes: int, overrides: list[str]) -> None:
    (words, every, count), folder = CASES[case], out / f"{case}-{seed}"
    words = words.format(source=out / f"clock-{seed}")
    words += f" {FEW_TESTS} seed={seed} steps={every * count} checkpoint_every={every}"
    on_the_clock, socket = "arm_driver" in words, out / f"{case}-{seed}.sock"
    words += f" env.kwargs.address={socket}" * on_the_clock
    with controller(socket, case != "no_resets") if on_the_clock else contextlib.nullcontext():
        train(folder, [*words.split(), *overrides])
    policies = {int(path.stem[5:]): path for path in folder.glob("checkpoints/step_*.npz")}
    if source := her.load_run(folder).settings["init_from"]:
        policies[0] = source
    figures = (f"{at:,}: {success(policies[at], folder, episodes)}" for at in sorted(policies))
    print(f"{case}, seed {seed}.", "  ".join(figures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES, help="arm_… start from clock's runs")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("runs/robot"))
    given, overrides = parse(parser)
    sys.path.append(str(EXAMPLES))
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    given.out.mkdir(parents=True, exist_ok=True)
    for case in given.cases:
        for seed in given.seeds:
            measure(case, seed, given.out, given.episodes, overrides)
