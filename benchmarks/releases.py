"""This checkout against an earlier commit: time to success on FetchPush, and an update on pixels.

    python benchmarks/releases.py [--commit COMMIT] [--seeds N ...] [one_core] [two_cores] [pixels]

The two sides of a ratio run in turns or side by side, so that a machine's changing load hits both.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from her.store.progress import read_progress

ROOT = Path(__file__).resolve().parents[1]
PUSH = ["env.id=FetchPush-v4", "stop_at_success=0.9", "steps=30000"]
# Frames of 48 x 48 in stacks of three. The steps are few, so that rendering them is soon done.
PIXELS = ["env=fetch_reach_pixels", "steps=300", "n_cycles=1", "n_batches=60", "env.workers=0"]
PIXELS += ["env.num_envs=1", "n_test_rollouts=1", "n_confirm_rollouts=0"]
Row = dict[str, float]


@contextlib.contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for words in (["her/kernels/build.py"], ["-m", "compileall", "-q", "her"]):
            subprocess.run([sys.executable, "-P", *words], cwd=folder, check=True)
        yield Path(folder)


def train(source: Path, settings: list[str], cores: list[int]) -> Row:
    """The last test's row, with the seconds of the whole process as `process_s`."""
    program = [sys.executable, "-P", "-c", "from her.cli.main import main; main()"]
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        subprocess.run(
            ["taskset", "-c", ",".join(map(str, cores)), *program, "train", *settings, "run_dir=r"],
            env=os.environ | {"PYTHONPATH": str(source)},
            cwd=folder,
            capture_output=True,
            check=True,
        )
        seconds = time.monotonic() - began
        return read_progress(Path(folder, "r", "progress.csv"))[-1] | {"process_s": seconds}


def side_by_side(old: Path, settings: list[str], turn: int) -> list[Row]:
    """Each has a core to itself, and they change cores from turn to turn."""
    cores = sorted(os.sched_getaffinity(0))[:2][:: 1 if turn % 2 else -1]
    with ThreadPoolExecutor() as threads:
        return list(threads.map(train, (ROOT, old), [settings] * 2, ([core] for core in cores)))


def compared(pairs: list[list[Row]]) -> str:
    lines = []
    for name, rows in zip(("now", "before"), zip(*pairs, strict=True), strict=True):
        ends = ", ".join(
            f"{r['wall_s']:.0f} s for {r['env_steps']:.0f} steps to {r['test/success_rate']:.0%}"
            for r in rows
        )
        whole = sum(row["wall_s"] for row in rows)
        shares = ", ".join(
            f"{part} {sum(row[f'time/{part}_s'] for row in rows) / whole:.0%}"
            for part in ("collect", "update", "sample", "test", "search")
        )
        lines.append(f"  {name}: {ends}; {shares}")
    for key, until in (("wall_s", "the test that shows 90%"), ("process_s", "the process ends")):
        now, before = (sum(pair[side][key] for pair in pairs) for side in range(2))
        lines.append(f"  {before / now:.2f}x as fast until {until}")
    return "\n".join(["", *lines])


def one_core(old: Path, seeds: list[int]) -> str:
    return compared([side_by_side(old, [*PUSH, f"seed={seed}"], seed) for seed in seeds])


def two_cores(old: Path, seeds: list[int]) -> str:
    cores = sorted(os.sched_getaffinity(0))[:2]
    return compared([[train(s, [*PUSH, f"seed={n}"], cores) for s in (ROOT, old)] for n in seeds])


def pixels(old: Path, seeds: list[int]) -> str:
    """An update with its sampling."""
    pairs = [side_by_side(old, PIXELS, turn) for turn in range(2)]
    now, before = (
        statistics.mean((r["time/update_s"] + r["time/sample_s"]) / r["updates"] for r in rows)
        for rows in zip(*pairs, strict=True)
    )
    return f"{1000 * now:.1f} ms against {1000 * before:.1f} ms: {before / now:.2f}x as fast"


def main() -> None:
    known = {benchmark.__name__: benchmark for benchmark in (one_core, two_cores, pixels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--commit", default="26e3f14")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    given = parser.parse_args()
    if unknown := set(given.names) - set(known):
        parser.error(f"there is no benchmark {unknown.pop()}")
    with checked_out(given.commit) as old:
        for name in given.names or known:
            print(f"{name}: {known[name](old, given.seeds)}", flush=True)


if __name__ == "__main__":
    main()
