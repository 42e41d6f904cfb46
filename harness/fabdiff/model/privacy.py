"""What each stored text may show once it is anonymized, declared in the type of its field.

Write one of the types below in place of `str`, for a dict's keys too: `dict[Public, list[Name]]`.
A bare `str` is withheld. Numbers, booleans, dates, enums and literals need no declaration.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Iterator
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec

# These kinds describe a field's whole value, and not each text in it.
_OfAWhole = Literal[
    "argv",  # a command line of fabdiff
    "cell",  # a cell's values, by axis
    "parameters",  # the values of a program's parameters, by name
    "variables",  # environment variables
    "facts",  # what a history knows of a machine, a method or a version, by topic
    "reasons",  # the explanations of a change
    "left out",  # it is emptied
]
_OfAText = Literal[
    "public",
    "own",
    "name",
    "text",
    "message",
    "clause",
    "output",
    "withheld",
    "host",
    "on",
    "identity",
    "path",
    "command",
    # The kinds above have types of their own, below. Those that follow are rarer.
    "address",
    "site",  # one of Slurm's names, such as an account
    "pattern",  # a user's regular expression
    "metric",  # NAME=REGEX
    "test",  # the name that a program printed for a row
    "ref",  # of git
    "source",  # of a version
    "description",  # of a version, in which its source follows the word "from"
    "variable",  # a variable's name
    "object",  # the name of a program's or a library's file
    "flags",  # a compiler's
    "command line",  # fabdiff's, as one text
]
Privacy = _OfAWhole | _OfAText
_WHOLE_KINDS = get_args(_OfAWhole)
_KINDS = (*_WHOLE_KINDS, *get_args(_OfAText))

# fabdiff's or libfabric's own word, a digest, a function's name, or a cell's id or label.
Public = Annotated[str, "public"]
# A name that a user's program gave to a metric or unit. It stays, and the user is told so.
Own = Annotated[str, "own"]
# The name of a version, a run or a model. Only the hosts and users that are known are replaced.
Name = Annotated[str, "name"]
# A sentence. Hosts, users, addresses, paths, commands and variables in it are replaced.
Text = Annotated[str, "text"]
# A reason or error. Only its first line stays, as a Text, since the others quote programs.
Message = Annotated[str, "message"]
# A Message that quotes a program after its first colon, and is cut there.
Clause = Annotated[str, "clause"]
# What a process printed. Only stacks and libfabric's own log lines stay.
Printed = Annotated[str, "output"]
# These are replaced by numbered stand-ins, such as host-1.
HostName = Annotated[str, "host"]
FilePath = Annotated[str, "path"]
Command = Annotated[str, "command"]
Where = Annotated[str, "on"]  # the value of --on
Identity = Annotated[str, "identity"]  # a history's name for a version
Variables = Annotated[dict[str, str], "variables"]
# It is blanked, and written afresh from the other fields whenever its result is opened.
Headline = Annotated[str, "left out"]
Withheld = Annotated[str, "withheld"]

T = TypeVar("T")
# A rule gets a text, or a whole value, with its kind. The kind is None if none was declared.
Rule = Callable[[Privacy | None, Any], Any]


class _Shape(NamedTuple):
    privacy: Privacy | None
    parts: tuple["_Shape | None", ...] = ()  # a dict's keys and values, or a sequence's items
    record: Any = None  # the struct or dataclass, which declares its own fields


def _is_record(kind: object) -> bool:
    return isinstance(kind, type) and (
        issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind)
    )


def _holds_no_text(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, int | float | date | Enum | types.NoneType)


def _shape(hint: Any, privacy: Privacy | None = None) -> _Shape | None:
    """Find where a type holds text, and of which kind. Return None if it can hold none."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        # A setting keeps its kind in its own declaration.
        marks: Iterator[Any] = (getattr(mark, "privacy", mark) for mark in reversed(args[1:]))
        return _shape(args[0], next((mark for mark in marks if mark in _KINDS), privacy))
    if privacy in _WHOLE_KINDS:
        return _Shape(privacy)
    if origin is Literal or _holds_no_text(hint):
        return None
    if _is_record(hint) or isinstance(hint, TypeVar):
        return _Shape(None, record=hint)
    parts = tuple(_shape(arg, privacy) for arg in args if arg is not ...)
    with_text = [part for part in parts if part]
    if parts and not with_text:
        return None
    if origin in (typing.Union, types.UnionType):
        return _Shape(privacy) if with_text[1:] else with_text[0]
    return _Shape(privacy, parts)


@functools.cache
def _shapes(record: type) -> dict[str, _Shape]:
    hints = typing.get_type_hints(record, include_extras=True)
    return {name: shape for name, hint in hints.items() if (shape := _shape(hint))}


def _rewrite(value: Any, shape: _Shape | None, rule: Rule) -> Any:
    if shape is None or value is None:
        return value
    if shape.privacy in _WHOLE_KINDS or type(value) is str:
        return rule(shape.privacy, value)
    parts = shape.parts or (shape,)
    if isinstance(value, dict):
        return {
            _rewrite(key, parts[0], rule): _rewrite(item, parts[-1], rule)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        items = (_rewrite(item, parts[n % len(parts)], rule) for n, item in enumerate(value))
        return type(value)(items)
    return rewritten(value, rule) if _is_record(type(value)) else value


def rewritten(record: T, rule: Rule) -> T:
    """Copy a struct or dataclass, with each of its texts, at any depth, passed through `rule`."""
    original: Any = record
    kind: type = type(record)
    changes = {
        name: _rewrite(getattr(record, name), shape, rule) for name, shape in _shapes(kind).items()
    }
    replace = msgspec.structs.replace if isinstance(record, msgspec.Struct) else dataclasses.replace
    copy: T = replace(original, **changes)
    return copy


def _leaves(shape: _Shape) -> Iterator[_Shape]:
    if not shape.parts:
        yield shape
    for part in filter(None, shape.parts):
        yield from _leaves(part)


def undeclared(record: type) -> Iterator[str]:
    """Name each field, in this struct or below it, that has a text of no declared kind."""
    for name, shape in _shapes(record).items():
        for leaf in _leaves(shape):
            if _is_record(leaf.record):
                yield from undeclared(leaf.record)
            elif not (leaf.privacy or leaf.record):
                yield f"{record.__module__}.{record.__name__}.{name}"
