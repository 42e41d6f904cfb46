"""A nightly's directory under signals, a full disk, a user's own files and two writers."""

import errno
import json
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from fabdiff import cli
from fabdiff.base.errors import FabdiffError
from fabdiff.commands.history.stored import History
from fabdiff.commands.nightly import accepting
from fabdiff.commands.nightly.pruning import prune
from fabdiff.commands.nightly.run import NightJob
from support.nights import FakeNight


@pytest.fixture
def command(night, out, monkeypatch):
    """Run `fabdiff nightly` in this process, and give its exit code."""
    monkeypatch.setattr(NightJob, "pin", FakeNight.pin)
    monkeypatch.setattr(cli.streams, "prepare", lambda: None)
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

    def run(tonight):
        from fabdiff.cli.app import app

        monkeypatch.setattr(cli, "_run", lambda arguments: app(arguments, prog_name="fabdiff"))
        flags = ["--baseline=1e5", f"--tonight={tonight}", "--gate=msgs_per_s", "--counting=off"]
        monkeypatch.setattr(sys, "argv", ["fabdiff", "nightly", f"--dir={out}", *flags])
        with pytest.raises(SystemExit) as end:
            cli.main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return end.value.code

    return run


@pytest.fixture
def fill_disk(monkeypatch, out):
    """Let no file be made until so many bytes of the directory have been deleted."""

    def used():
        return sum(path.lstat().st_size for path in out.rglob("*") if path.is_file())

    def fill(excess):
        room, real = used() - excess, Path.open

        def opened(path, mode="r", *more, **options):
            if "x" in mode and used() >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
            return real(path, mode, *more, **options)

        monkeypatch.setattr(Path, "open", opened)

    return fill


@pytest.mark.parametrize(("moment", "codes"), [("done", [1, 0]), ("reported", [130, 1])])
def test_a_signal_as_a_night_ends_costs_no_alarm(command, out, monkeypatch, moment, codes):
    real, sent = Path.replace, []

    def replace(draft, path):
        real(draft, path)
        is_done = path.name == "nightly.json" and json.loads(path.read_text())["tonight"]["done"]
        if not sent and (is_done if moment == "done" else path.name == "index.html"):
            sent.append(path)
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Path, "replace", replace)
    assert [command("5e4"), command("5e4")] == codes
    assert sent


def test_a_night_on_a_full_disk_exits_3_and_leaves_no_green_page(command, out, fill_disk, capsys):
    assert command("1e5") == 0
    fill_disk(10**9)
    assert command("1e5") == 3
    assert "No space left on device. Make room" in capsys.readouterr().err
    assert not (out / "site/index.html").exists()
    assert not (out / "reports/latest").exists()


def test_only_nights_are_pruned_and_only_copies_are_forgotten(night, out):
    own = ["runs/0-my-notes/files/keep.txt", "runs/README", "runs/2020-01-01/files/keep.txt"]
    own = [out / name for name in (*own, "installs/backup/keep.txt")]
    for path in own:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    names = [night("1e5", trials=1).night for _ in range(3)]
    assert prune(out, 2, dry_run=False).nights == names[:1]
    assert [path for path in own if not path.exists()] == []


def test_prune_makes_its_own_room_on_a_full_disk(night, out, fill_disk):
    names = [night("1e5", trials=2).night for _ in range(4)]
    before = History(out).result
    # The first night's reports are too small to make room for its verdicts.
    fill_disk(sum(path.stat().st_size for path in (out / "reports" / names[0]).iterdir()))
    assert prune(out, 1, dry_run=False).nights == names[:3]
    assert [path.parent.name for path in out.glob("runs/*/trials.jsonl")] == names[3:]
    assert History(out).result == before


def test_prune_keeps_the_trials_whose_verdicts_it_cannot_store(night, out, fill_disk):
    names = [night("1e5", trials=1).night for _ in range(2)]
    fill_disk(10**9)
    with pytest.raises(FabdiffError, match="No space left"):
        prune(out, 1, dry_run=False)
    assert (out / "runs" / names[0] / "trials.jsonl").exists()


def test_two_accepts_at_once_are_both_kept(night, out, monkeypatch):
    night("5e4", axes={"size": [64, 128]})
    both_have_read, real = threading.Barrier(2), accepting.save_accepted

    def save(*arguments):
        with suppress(threading.BrokenBarrierError):  # The lock keeps the other one away.
            both_have_read.wait(0.3)
        real(*arguments)

    def accept(size):
        accepting.accept(out, accepting.Terms(size, "msgs_per_s", None, size, "30d"))

    monkeypatch.setattr(accepting, "save_accepted", save)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(accept, ["64", "128"]))
    assert {acceptance.reason for acceptance in accepting.in_force(out)} == {"64", "128"}
