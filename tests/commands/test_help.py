"""Both programs explain themselves, and the shell can complete them."""

import re
import shlex

import pytest
import typer

from fabdiff.cli.app import app
from fabdiff.cli.help import EXAMPLES
from fabdiff.model.catalogue import WAITS, WORKLOADS


def commands_below(command):
    yield command
    for child in getattr(command, "commands", {}).values():
        yield from commands_below(child)


def test_every_command_and_option_has_help():
    for command in commands_below(typer.main.get_command(app)):
        assert command.help
        assert [parameter.name for parameter in command.params if not parameter.help] == []


def test_every_command_has_examples_that_it_accepts():
    commands = typer.main.get_command(app).commands
    plain = {name for name, one in commands.items() if not hasattr(one, "commands")}
    assert plain <= EXAMPLES.keys()
    for name, examples in EXAMPLES.items():
        first, _, second = name.partition(" ")
        command = commands[first].commands[second] if second else commands[first]
        assert 2 <= len(examples) <= 3
        for words in examples.values():
            command.make_context(name, shlex.split(words))


def test_the_help_opens_with_examples_and_has_each_option_under_one_heading(fabdiff):
    text = fabdiff("compare", "--help").stdout
    _, *parts = re.split(r"^(\S.*):\n", text, flags=re.MULTILINE)
    flags = [re.findall(r"^  (?:-h, )?(--[\w-]+)", part, re.MULTILINE) for part in parts[1::2]]
    under = dict(zip(parts[::2], flags, strict=True))
    assert list(under)[:3] == ["Examples", "Arguments", "Options"]
    assert "--on" in under["Where to run"] and "--out" in under["Options"]
    options = typer.main.get_command(app).commands["compare"].params[1:]
    listed = [flag for some in flags for flag in some]
    assert sorted(listed) == sorted(["--help", *(option.opts[0] for option in options)])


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
