"""Compile the kernels:  python -m her.kernels.build

The package's build runs this file too, so it imports only the standard library.
"""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).parent
FLAGS = ["-std=gnu11", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden"]
# Each family's instruction sets, from the one that all its processors have to the widest.
X86 = {"sse2": [], "avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mfma"]}
ARM: dict[str, list[str]] = {"neon": []}
INSTRUCTION_SETS = {"x86_64": X86, "aarch64": ARM, "arm64": ARM}.get(platform.machine(), {})


def library_name(instruction_set: str) -> str:
    """It names the sources' hash, so that a library built from other sources is never loaded."""
    sources = b"".join(path.read_bytes() for path in sorted(FOLDER.glob("*.[ch]")))
    return f"{instruction_set}-{hashlib.sha256(sources).hexdigest()[:12]}.so"


def compile_library(target: Path, flags: Sequence[str], compiler: str | None = None) -> None:
    command = shlex.split(compiler or os.environ.get("CC") or "cc")
    sources = sorted(map(str, FOLDER.glob("*.c")))
    partial = target.with_suffix(".partial")
    options = [*FLAGS, *flags, "-shared", "-fPIC", "-o", str(partial)]
    subprocess.run([*command, *options, *sources, "-lm"], check=True)
    partial.replace(target)


def build(folder: Path = FOLDER) -> list[Path]:
    """A library for each instruction set of this machine's family. Older ones are deleted."""
    targets = [folder / library_name(name) for name in INSTRUCTION_SETS]
    with ThreadPoolExecutor() as threads:
        list(threads.map(compile_library, targets, INSTRUCTION_SETS.values()))
    for outdated in set(folder.glob("*.so")) - set(targets):
        outdated.unlink()
    return targets


if __name__ == "__main__":
    if "--if-missing" in sys.argv and all(
        (FOLDER / library_name(name)).exists() for name in INSTRUCTION_SETS
    ):
        sys.exit()
    try:
        print(f"Built {len(build())} libraries in {FOLDER}.")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: The kernels did not compile: {error}. Install gcc or clang, or set CC.")
