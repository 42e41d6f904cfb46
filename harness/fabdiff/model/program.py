"""A user's own program, as a flag or a config describes it."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec

from fabdiff.base.errors import UsageError, choose
from fabdiff.model.catalogue import WORKLOADS
from fabdiff.model.metrics import Metric, may_be_printed, printed_metric
from fabdiff.model.privacy import Command, Public

FORMATS = ("osu", "imb", "netpipe", "fabtests", "fi_pingpong", "json", "none")
MOST_METRICS = 32
_NAME = r"[A-Za-z]\w{0,63}"
# A cell names a row of the program's output with the last two.
_RESERVED = ("workload", "test", "bytes")
_OWN_VARIABLES = re.compile(r"SERVER|NODES|PATH|HOME|IFS|(LD|FABDIFF)_.*")


class Program(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    run: Command
    server: Command | None = None
    ready: Annotated[str, "pattern"] | None = None  # what the server prints once it can be reached
    parse: Public | None = None  # one of FORMATS; None recognises it, unless there are `metrics`
    metrics: list[Annotated[str, "metric"]] = []  # each as NAME[:more]=REGEX
    parameters: Annotated[dict[str, list[str]], "parameters"] = {}
    # If these two have entries, only such rows of its output become cells.
    sizes: list[int] = []
    tests: list[Annotated[str, "test"]] = []

    def patterns(self) -> dict[Metric, re.Pattern[str]]:
        return dict(map(split_metric, self.metrics))


def parse_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f'"{text}" is not a regular expression: {error}.') from None


def split_metric(text: str) -> tuple[Metric, re.Pattern[str]]:
    found = re.fullmatch(rf"\s*({_NAME})(?::(\w+))?\s*=(.+)", text, re.ASCII | re.DOTALL)
    if not found or parse_pattern(found[3]).groups != 1:
        raise UsageError(
            f"\"{text}\" is not a metric. Write it like gbit:more='rate ([0-9.]+)', with one "
            "group in parentheses for the number."
        )
    is_more = choose("direction", found[2] or "less", ("less", "more")) == "more"
    if not may_be_printed(found[1], more_is_better=is_more):
        raise UsageError(f"{found[1]} is one of fabdiff's own metrics. Choose another name.")
    return printed_metric(found[1], more_is_better=is_more), parse_pattern(found[3])


def parse_metrics(texts: Iterable[str]) -> list[str]:
    texts = list(texts)
    if len({split_metric(text)[0].name for text in texts}) < len(texts) or texts[MOST_METRICS:]:
        raise UsageError(f"give up to {MOST_METRICS} metrics, each with a name of its own.")
    return texts


def parse_format(text: str) -> str:
    return choose("format", text, FORMATS)


def parse_program_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name := text.strip(), re.ASCII):
        raise UsageError(f'"{text}" cannot name a program. Use letters, digits, _ and -.')
    if name.lower() in WORKLOADS:
        raise UsageError(f"{name} is a built-in workload. Give the program another name.")
    return name


def parameter_of(name: str, texts: Iterable[str]) -> tuple[str, list[str]]:
    """Check a parameter, which the command reads as a shell variable."""
    if (
        not re.fullmatch(_NAME, name, re.ASCII)
        or name in _RESERVED
        or _OWN_VARIABLES.fullmatch(name)
    ):
        raise UsageError(f'"{name}" cannot name a parameter. Use another name, such as ranks.')
    values = [word.strip() for text in texts for word in text.split(",") if word.strip()]
    if not values or not all(value.isprintable() and len(value) <= 200 for value in values):
        raise UsageError(f"{name} needs values of up to 200 characters, as in {name}=2,4.")
    return name, list(dict.fromkeys(values))


def parse_parameters(texts: Iterable[str]) -> dict[str, list[str]]:
    return dict(
        parameter_of(text.partition("=")[0].strip(), [text.partition("=")[2]]) for text in texts
    )
