"""The entry point. It imports a command only once that is chosen, so that help comes at once."""

import importlib
import logging
import os
import sys
import textwrap
import time

from her import __version__
from her.core.errors import HerError, nearest
from her.settings.files import options
from her.system.failure import report

STARTED = time.monotonic()

COMMANDS = {
    "train": "[env=PRESET | env.id=ID] [KEY=VALUE ...] [--multirun]   train, or resume=DIR",
    "evaluate": "run=DIR | pretrained=NAME [video=F.mp4] [render=true]   test a saved policy",
    "check": "env.id=ID                                               see how it will be read",
    "plot": "RUN ... --out F.png                                     learning curves",
    "export": "RUN --out F.onnx | F.c                                  a policy to deploy",
    "dataset": "run=DIR out=NAME-v0 [episodes=N]                        a Minari dataset",
}


def usage() -> str:
    commands = "\n".join(f"  her {name:<9}{text}" for name, text in COMMANDS.items())
    groups = {"presets": "env", "agents": "agent", "tasks": "task", "recipes": "recipe"}
    choices = "\n".join(
        textwrap.fill(
            f"{title} ({group}=): {', '.join(options(group))}", 96, subsequent_indent="  "
        )
        for title, group in groups.items()
    )
    return (
        f"Goal-conditioned reinforcement learning with Hindsight Experience Replay.\n\n{commands}"
        f"\n  her --version\n\n{choices}\n\n`her COMMAND --help` lists a command's settings."
    )


def main(arguments: list[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "help", "--version"):
        print(f"her {__version__}" if command == "--version" else usage())
        return
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")  # or every rank's NumPy starts a thread for every core
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    logging.getLogger("her").handlers = [handler]
    logging.getLogger("her").propagate = False
    try:
        if command not in COMMANDS:
            fix = nearest(command, COMMANDS) or " See `her --help`."
            raise HerError(f"There is no command {command}.{fix}")
        importlib.import_module(f"her.cli.{command}").main(rest)
    except (Exception, KeyboardInterrupt) as error:
        report(error)
        # The destructors of what the error left half made would bury it under their tracebacks.
        sys.unraisablehook = lambda _: None
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)
