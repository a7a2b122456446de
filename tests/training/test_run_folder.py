"""Resuming from a run folder that somebody has edited, cut, or is watching."""

import errno
import fcntl
import re
import shutil
from pathlib import Path

import pytest
from helpers import QUICK, TESTS, curve, her, ok, refusal, rows, train
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from her import HerError
from her.store import archive
from her.store.progress import read_progress
from her.store.run_folder import RunFolder
from her.store.segments import read_replay
from her.training import checkpoints
from her.training.log import Log

POINT = ["env=point", *QUICK]
TABLE = "env_steps,test/return\n100,-1.5\n200,0.25\n"


def test_a_changed_config_is_refused_and_the_checkpoints_can_replace_it():
    train("whole", *POINT, "steps=400")
    train("run", *POINT, "steps=200")
    config = Path("run/config.yaml")
    text = config.read_text()
    changes = {
        text.replace("noise_eps: 0.2", "noise_eps: 0.5"): "noise_eps=0.5, but the run was trained",
        text.replace("  kwargs: {}", "  kwargs: {a: 1}", 1): "has env.kwargs.a=1",
        text.replace("noise_eps: 0.2", "noise_eps: much"): "damaged. noise_eps is 'much'",
        text[: text.index("replay_k:")]: "it lacks replay_k",
        text[: text.index("  preset:")]: "damaged",
        "": "damaged",
    }
    for changed, says in changes.items():
        config.write_text(changed)
        message = refusal(her("train", "resume=run", "steps=400"))
        assert says in message
        assert "delete the file" in message
    config.unlink()
    assert "checkpoint's settings" in ok(her("train", "resume=run", "steps=300")).stderr
    config.write_text(config.read_text().replace("steps: 300", "steps: 400"))
    ok(her("train", "resume=run"))
    assert curve("run") == curve("whole")


@pytest.mark.parametrize(
    "text",
    [
        TABLE.rstrip(),
        TABLE + "300",
        "\ufeff" + TABLE.replace("\n", "\r\n") + ",\r\n",
        ',env_steps,test/return,remark\n0,100,-1.5,"bad, really"\n1,200,0.25,\n',
    ],
)
def test_a_table_as_others_save_it(text):
    Path("progress.csv").write_bytes(text.encode())
    assert read_progress(Path("progress.csv")) == [
        {"env_steps": 100, "test/return": -1.5},
        {"env_steps": 200, "test/return": 0.25},
    ]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (TABLE.replace("0.25", "25%"), "line 3, has '25%' under test/return"),
        (TABLE.replace("0.25", "0,25"), "line 3, has more cells"),
        ("My run\n" + TABLE, "names no column env_steps: it starts with 'My run"),
        ("env_steps;test/return\n1.000;-1,5", "'env_steps;test/return.*commas between"),
        (TABLE.replace("return", "return,réglage"), "is not UTF-8 text"),
    ],
)
def test_an_unreadable_table_is_refused_with_the_cause(text, says):
    Path("progress.csv").write_text(text, encoding="cp1252")
    with pytest.raises(HerError, match=says):
        read_progress(Path("progress.csv"))


def test_a_resume_restores_the_table_and_keeps_the_edited_one():
    train("whole", *POINT, "steps=400")
    train("run", *POINT, "steps=200")
    table = Path("run/progress.csv")
    rounded = re.sub(r"(\.\d\d)\d+", r"\1", table.read_text()).replace(",", ";")
    table.write_text(rounded)
    assert "progress-edited-1.csv" in ok(her("train", "resume=run", "steps=300")).stderr
    table.unlink()
    ok(her("train", "resume=run", "steps=400"))
    assert curve("run") == curve("whole")
    assert [file.read_text() for file in Path("run").glob("progress-*")] == [rounded]


def test_a_released_run_keeps_its_rows_through_a_spreadsheet():
    shutil.copytree(TESTS / "data" / "format_1", "run")
    table, before = Path("run/progress.csv"), curve("run")
    lines = table.read_text().splitlines()
    table.write_text("\r\n".join(f"{line},remark" for line in lines), encoding="utf-8-sig")
    ok(her("train", "resume=run", "steps=300"))
    assert curve("run")[: len(before)] == before


def test_an_unreadable_table_that_no_checkpoint_has_a_copy_of_is_kept():
    shutil.copytree(TESTS / "data" / "format_1", "run")
    table = Path("run/progress.csv")
    table.write_text(edited := table.read_text().replace(",", ";"))
    assert "has lost rows" in ok(her("train", "resume=run", "steps=300")).stderr
    assert Path("run/progress-edited-1.csv").read_text() == edited


def test_a_live_tensorboard_follows_a_run_that_is_wound_back():
    def shown(board):
        points = board.Reload().Tensors("x")
        return [(point.step, point.tensor_proto.float_val[0]) for point in points]

    log, live = (
        Log(Path("progress.csv")),
        EventAccumulator(".", tensor_size_guidance={"scalars": 0}),
    )
    log.row(1, {"env_steps": 1, "x": 0}, {})
    state = log.state()
    for attempt in (1, 2, 3):  # each ends before it has saved
        for step in range(2, 8 - attempt):
            log.row(step, {"env_steps": step, "x": attempt}, {})
        expected = [(1, 0)] + [(step, attempt) for step in range(2, 8 - attempt)]
        assert shown(live) == expected
        assert shown(EventAccumulator(".", tensor_size_guidance={"scalars": 0})) == expected
        with max(Path().glob("events.*")).open("ab") as file:
            file.write(b"\x20\0\0")  # it was killed while it wrote a record
        log = Log(Path("progress.csv"), state, step=1)


def episodes():
    run = RunFolder("run")
    stored = read_replay(run, archive.load(run.checkpoint("latest"), "checkpoint"))
    return [episode.o.tobytes() for episode in stored]


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"PK")])
def test_a_lost_segment_costs_only_its_own_episodes(harm, monkeypatch):
    """Four episodes of 31 rows, in segments of 40. The second has rows of the middle two."""
    train("sizes", *POINT, "steps=200")
    segment = archive.load(next(Path("sizes/replay").iterdir()), "replay segment")
    monkeypatch.setattr(checkpoints, "PIECE_BYTES", 40 * segment["rows"][0].itemsize)
    train("run", *POINT, "steps=200")
    first, _, _, last = episodes()
    harm(Path("run/replay/segment-000001.npz"))
    way_on = refusal(her("train", "resume=run", "steps=201")).split()[-1]
    assert "without the lost" in ok(her("train", "resume=run", "steps=201", way_on)).stderr
    assert episodes() == [first, last]
    assert "drop_lost_replay: false" in Path("run/config.yaml").read_text()
    ok(her("train", "resume=run", "steps=300"))
    assert rows("run")[-1]["train/buffer_size"] == 180


def test_another_runs_segments_and_a_missing_checkpoint_are_named():
    for seed in (0, 1):
        train(f"run{seed}", *POINT, "steps=200", f"seed={seed}")
    shutil.copytree("run1/replay", "run0/replay", dirs_exist_ok=True)
    assert "another run's" in refusal(her("train", "resume=run0", "steps=300"))
    Path("run1/checkpoints/latest.npz").unlink()
    assert "init_from=run1" in refusal(her("train", "resume=run1", "steps=300"))


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_without_flock_another_hosts_lock_is_explained(monkeypatch):
    def no_flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    train("run", *POINT, "steps=100")
    monkeypatch.setattr(fcntl, "flock", no_flock)
    Path("run/.lock").write_text("4242\nanother-host\n")
    message = refusal(her("train", "resume=run", "steps=200"))
    assert "has no flock" in message
    Path(message.split()[-1]).unlink()
    ok(her("train", "resume=run", "steps=200"))
