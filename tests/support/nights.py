"""Nights on the fake driver. A source is a commit, whose speed the driver's `figures` give."""

import os

import msgspec

from fabdiff.commands.nightly.directory import tonights_directory
from fabdiff.commands.nightly.run import NightJob
from fabdiff.commands.nightly.state import save_state
from fabdiff.model.settings import Settings
from fabdiff.report import html
from support.fake_driver import fake_version


class FakeNight(NightJob):
    def pin(self, name, source):
        return msgspec.structs.replace(fake_version(name, source), source=f"git:/repo@{source}")


def hurry(monkeypatch):
    """Drawing a night and syncing its files take longer than simulating it does."""
    monkeypatch.setenv("FABDIFF_CHARTS", "off")
    monkeypatch.setattr(html, "_pictures", lambda charts, request: [])
    for name in ("fsync", "fdatasync"):
        monkeypatch.setattr(os, name, lambda descriptor: None)


def run_night(directory, baseline, tonight, *, cut_short=False, **settings):
    def tell(progress):
        if cut_short:
            raise KeyboardInterrupt

    given = Settings.of({"gates": ["msgs_per_s"], "counting": False} | settings)
    with tonights_directory(directory):
        night, state = FakeNight(directory, given, baseline, tonight, None, 0, tell, print).run()
        save_state(directory, state)
    return night.result


def night_text(directory, result):
    return (directory / "reports" / result.night / "night.txt").read_text()
