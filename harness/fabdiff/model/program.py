"""A user's own program, as a flag or a config describes it."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec

from fabdiff.base.errors import UsageError, choose
from fabdiff.model.catalogue import WORKLOADS
from fabdiff.model.metrics import may_be_printed
from fabdiff.model.outputs import formats, reader
from fabdiff.model.outputs.meaning import direction_of
from fabdiff.model.outputs.patterns import OwnMetric
from fabdiff.model.privacy import Command, Public

FORMATS = (*formats.NAMES, "none")
MOST_METRICS = 32
_NAME = r"[A-Za-z]\w{0,63}"
# A cell names a row of the program's output with the last two.
_RESERVED = ("workload", "test", "bytes")
_OWN_VARIABLES = re.compile(r"SERVER|NODES|PATH|HOME|IFS|(LD|FABDIFF)_.*")


class Program(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    run: Command
    server: Command | None = None
    ready: Annotated[str, "pattern"] | None = None  # what the server prints once it can be reached
    parse: Public | None = None  # one of FORMATS; None recognises it, unless a metric has a pattern
    metrics: list[Annotated[str, "metric"]] = []  # each as NAME[:more|:less][=REGEX]
    parameters: Annotated[dict[str, list[str]], "parameters"] = {}
    # If these two have entries, only such rows of its output become cells.
    sizes: list[int] = []
    tests: list[Annotated[str, "test"]] = []

    def own_metrics(self) -> list[OwnMetric]:
        return list(map(split_metric, self.metrics))

    def read(self, texts: Sequence[str]) -> reader.Output:
        return reader.read(texts, self.parse, self.own_metrics())


def parse_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f'"{text}" is not a regular expression: {error}.') from None


def split_metric(text: str) -> OwnMetric:
    found = re.fullmatch(rf"\s*({_NAME})(?::(\w+))?\s*(?:=(.+))?", text, re.ASCII | re.DOTALL)
    pattern = parse_pattern(found[3]) if found and found[3] else None
    groups = {1}
    if pattern:
        of_the_row = {pattern.groupindex.get(name) for name in ("size", "test")}
        groups = {number for number in range(1, pattern.groups + 1) if number not in of_the_row}
    if not found or not (found[2] or pattern) or len(groups) != 1:
        raise UsageError(
            f"\"{text}\" is not a metric. Write it like gbit:more='rate (\\S+)', with one group in "
            "parentheses for the number; (?P<size>...) and (?P<test>...) may name its row. For a "
            "number in JSON, fps:more is enough."
        )
    name = found[1]
    is_more = choose("direction", found[2], ("less", "more")) == "more" if found[2] else None
    if not may_be_printed(
        name, more_is_better=bool(direction_of(name) if is_more is None else is_more)
    ):
        raise UsageError(f"{name} is one of fabdiff's own metrics. Choose another name.")
    return OwnMetric(name, is_more, pattern, groups.pop())


def parse_metrics(texts: Iterable[str]) -> list[str]:
    texts = list(texts)
    if len({split_metric(text).name for text in texts}) < len(texts) or texts[MOST_METRICS:]:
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
