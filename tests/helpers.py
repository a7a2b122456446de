import contextlib
import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from her.app.agents import make_context
from her.app.reading import read_problem
from her.cli.main import main
from her.core import registry
from her.core.actions import Actions
from her.core.data import Batch, Episode
from her.core.observations import Entry, Observations
from her.core.spec import EnvSpec
from her.settings.compose import Request, compose
from her.system.parallel import Parallel
from her.training.updater import Updater

TESTS = Path(__file__).parent
ROOT = TESTS.parent
BIN = Path(sys.executable).parent
ENVIRON = os.environ | {"PYTHONPATH": str(TESTS)}
# For tests of anything but learning.
QUICK = ["cycle_steps=50", "n_batches=4", "n_cycles=2", "batch_size=32", "n_test_rollouts=4"]
QUICK += ["warmup_steps=60", "n_confirm_rollouts=0"]


def her(*arguments):
    """Run a command in this process."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
    return SimpleNamespace(returncode=code, stdout=out.getvalue(), stderr=err.getvalue())


def command(*arguments, ranks=1):
    launcher = [BIN / "mpirun", "-n", ranks] if ranks > 1 else []
    return list(map(str, [*launcher, BIN / "her", *arguments]))


def spawn(*arguments, ranks=1, env=None, **options):
    """Run a command in processes of its own."""
    words, env = command(*arguments, ranks=ranks), ENVIRON | (env or {})
    return subprocess.run(words, capture_output=True, text=True, timeout=300, env=env, **options)


def train_each(*runs, ranks=1):
    """Several runs, each a list of arguments, with one start-up for all. One rank runs here."""
    if ranks == 1:
        for words in runs:
            ok(her("train", *words))
        return
    program = f"from her.cli.main import main\nfor words in {runs!r}: main(['train', *words])"
    words = [BIN / "mpirun", "-n", str(ranks), sys.executable, "-c", program]
    ok(subprocess.run(words, capture_output=True, text=True, timeout=300, env=ENVIRON))


def assert_resumes_in_new_processes(*arguments, stop, steps, ranks):
    """The run `parts`, stopped and resumed, has the curve of the undisturbed run `whole`."""
    whole, parts = (
        [*arguments, f"steps={n}", f"run_dir={name}"]
        for name, n in (("whole", steps), ("parts", stop))
    )
    train_each(whole, parts, ranks=ranks)
    ok(spawn("train", "resume=parts", f"steps={steps}", ranks=ranks))
    assert curve("parts") == curve("whole")


def assert_passes_on_two_ranks(script):
    words = [BIN / "mpirun", "-n", "2", sys.executable, "-m", "mpi4py", script]
    result = ok(subprocess.run(words, env=ENVIRON, capture_output=True, text=True, timeout=300))
    assert "rank 0 of 2 passed" in result.stdout
    assert "rank 1 of 2 passed" in result.stdout


def ok(result):
    assert result.returncode == 0, result.stderr
    return result


def refusal(result):
    """The one line with which a command failed."""
    lines = [line for line in result.stderr.splitlines() if not line.startswith("note:")]
    assert result.returncode != 0
    assert len(lines) == 1, result.stderr
    assert "Details are in" not in lines[0], lines[0]
    return lines[0]


def train(folder, *arguments):
    ok(her("train", f"run_dir={folder}", *arguments))
    return rows(folder)


def evaluate(*arguments):
    return json.loads(ok(her("evaluate", "json=true", *arguments)).stdout)


def rows(folder):
    with open(Path(folder) / "progress.csv") as file:
        return [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]


def curve(folder):
    """Everything in progress.csv but times, as text so that NaN equals NaN."""
    timeless = lambda name: name != "wall_s" and not name.startswith("time/")  # noqa: E731
    return [{k: repr(v) for k, v in row.items() if timeless(k)} for row in rows(folder)]


def assert_resumes_exactly(*arguments, steps):
    """A run that is stopped halfway and resumed has the curve of an undisturbed one."""
    whole = train("whole", *QUICK, *arguments, f"steps={steps}")
    half, end = (f"steps={whole[i]['env_steps']:.0f}" for i in (len(whole) // 2 - 1, -1))
    train("parts", *QUICK, *arguments, half)
    ok(her("train", "resume=parts", end))
    assert len(whole) > 1
    assert curve("parts") == curve("whole")


def composed(**values):
    request = Request()
    for key, value in values.items():
        request.add(key, value)
    return compose(request)


def problem(env_id, task="goal", agent=None, parallel=None, may_guess=False, **overrides):
    groups = {"task": task, "recipe": "general"} | ({"agent": agent} if agent else {})
    settings = composed(**groups | {"env.id": env_id, "env.workers": 0} | overrides)
    return read_problem(
        settings, parallel or Parallel(), contextlib.ExitStack(), may_guess=may_guess
    )


def updater(problem):
    return Updater(
        registry.build("agent", problem.settings.agent, make_context(problem)),
        problem.settings.polyak,
    )


def make_agent(problem):
    return updater(problem).agent


def random_episodes(problem, count):
    rng = np.random.default_rng(0)
    act = lambda seen, slots: problem.spec.actions.random(rng, len(slots))  # noqa: E731
    return problem.collector(problem.pool(1, workers=0)).collect_episodes(act, count)


def batch(n, **columns):
    """A batch of `n` rows, with zeros wherever `columns` is silent."""
    empty = {name: np.zeros((n, 2)) for name in ("o", "ag", "g", "u", "o2", "ag2")}
    empty |= {"r": np.zeros(n), "success": np.zeros(n), "info": np.zeros((n, 0))}
    empty |= {"goal_r": np.zeros(n), "crashed": np.zeros(n, bool)}
    empty |= {"terminated": np.zeros(n, bool), "relabelled": np.zeros(n, bool)}
    return Batch(**empty | {name: np.array(values) for name, values in columns.items()})


_PAIR = (Entry((), (2,)),)
LABELLED = EnvSpec(Observations(_PAIR, _PAIR, _PAIR), Actions((1,), (-1,), (1,)), horizon=10)


def labelled_episode(number, length, terminated=False):
    """States are (episode, t), and the episode's own goal is (episode, -1)."""
    states = np.array([[number, t] for t in range(length + 1)], float)
    steps = np.arange(length, dtype=float)
    g = np.tile([number, -1.0], (length, 1))
    info = np.zeros((length, 0))
    return Episode(states, states, g, steps[:, None], steps, steps, steps * 0, info, terminated)
