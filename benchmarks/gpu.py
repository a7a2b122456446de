"""Training on a GPU against training on one core, from the smallest networks to cameras.

python benchmarks/gpu.py
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from measure import in_turns, problem, warmed_up

from her.nn.optim import flushing_denormals

UPDATES = 20  # in each timing


def layers(width: int, batch_size: int = 256) -> dict[str, Any]:
    hidden = {"agent.actor_hidden": [width] * 3, "agent.critic_hidden": [width] * 3}
    return hidden | {"batch_size": batch_size}


CASES = {
    "FetchPush, the defaults": ("FetchPush-v4", {}),
    "three layers of 128": ("FetchPush-v4", layers(128)),
    "three layers of 192": ("FetchPush-v4", layers(192)),
    "three layers of 256": ("FetchPush-v4", layers(256)),
    "three layers of 512, batch 512": ("FetchPush-v4", layers(512, 512)),
    "sentences": ("language_reach", {}),
    "a picture of 24 x 24": ("her/PixelPoint-v0", {}),
}


def updates(env: str, device: str, settings: dict[str, Any]) -> Callable[[], None]:
    """Sampling and the copy to the device are timed too. Acting is not."""
    read = problem(env, device=device, n_batches=UPDATES, **{"env.workers": 0}, **settings)
    algorithm, kernels = warmed_up(read, native=device == "cpu")

    def run() -> None:
        with kernels(), flushing_denormals():
            batches = algorithm.batches(UPDATES)
            while batches.left:
                chunk = batches.take(UPDATES)
                algorithm.updater.run(chunk.transitions, len(chunk), batches.images(chunk))
            algorithm.updater.pop_figures()  # waits for the device

    return run


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This needs a GPU, and a build of torch with CUDA.")
    torch.set_num_threads(1)
    print(f"Milliseconds per update, with {torch.cuda.get_device_name()}")
    for name, (env, settings) in CASES.items():
        cpu, gpu = in_turns(*(updates(env, device, settings) for device in ("cpu", "cuda")))
        chosen = problem(env, device="auto", **settings).settings.device
        print(
            f"{name}: CPU {1000 * cpu / UPDATES:.2f}, GPU {1000 * gpu / UPDATES:.2f}, "
            f"which is {cpu / gpu:.2f}x as fast. device=auto takes {chosen}",
            flush=True,
        )


if __name__ == "__main__":
    main()
