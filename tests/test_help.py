"""Both programs explain themselves, and the shell can complete them."""

import re

import pytest
import typer

from fabdiff.cli.app import app
from fabdiff.model.catalogue import WAITS, WORKLOADS


def commands_below(command):
    yield command
    for child in getattr(command, "commands", {}).values():
        yield from commands_below(child)


def test_every_command_and_option_has_help():
    for command in commands_below(typer.main.get_command(app)):
        assert command.help
        assert [parameter.name for parameter in command.params if not parameter.help] == []


def test_the_help_names_every_workload_and_wait():
    options = {one.name: one.help for one in typer.main.get_command(app).commands["compare"].params}
    assert set(WORKLOADS) <= set(re.findall(r"[\w-]+", options["workload"]))
    assert set(WAITS) <= set(re.findall(r"[\w-]+", options["wait"]))


@pytest.mark.parametrize(
    ("typed", "offer"),
    [("comp", "compare"), ("report --ano", "--anonymize"), ("hunt 1.2", "1.22.0")],
)
def test_bash_completes_commands_options_and_versions(fabdiff, plain, typed, offer):
    words = f"fabdiff {typed}"
    env = {"_FABDIFF_COMPLETE": "complete_bash", "COMP_WORDS": words}
    assert offer in fabdiff(env=env | {"COMP_CWORD": str(words.count(" "))}).stdout.split()


def test_listing_versions_is_the_same_with_and_without_typer(fabdiff, plain):
    quick = fabdiff("versions", "list", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert quick.stdout == fabdiff("versions", "list", "--").stdout
    assert not re.search(r"\| +(typer|numpy|scipy)$", quick.stderr, re.MULTILINE)
