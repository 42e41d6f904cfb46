"""What a patch changes in a C file that is laid out as libfabric's are."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from fabdiff.model.patch import Hunk

C_SUFFIXES = (".c", ".h")
_COMMENT_OR_LITERAL = re.compile(
    r"""(/\*.*?(?:\*/|\Z)|//[^\n]*)|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*'""", re.DOTALL
)
# A definition's name stands in a line that begins at the margin, and its last brace does too.
_SIGNATURE = re.compile(r"(?=[A-Za-z_])[\w\s*]*?\b(\w+)\s*(?:\(|$)")
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\(.*?\)\)+\s*")
_NAME_IN_A_MACRO = re.compile(r"\b[A-Z][A-Z_]*\((\w+)\)?\(")
_NO_FUNCTION = re.compile(r"(typedef|struct|union|enum)\b[^(]*$|[^(]*=")
_INCLUDE = re.compile(r"\s*#\s*include\b")
_ENDS_OF_STATEMENTS = (";", "{", "}", ":")


@dataclass(frozen=True)
class Function:
    name: str
    lines: range


def _without_comments(text: str) -> str:
    return _COMMENT_OR_LITERAL.sub(
        lambda found: " " + "\n" * found[0].count("\n") if found[1] else found[0], text
    )


def _name_in(line: str) -> str | None:
    line = _NAME_IN_A_MACRO.sub(r"\1(", _ATTRIBUTE.sub("", line))
    found = _SIGNATURE.match(line)
    return found[1] if found and not _NO_FUNCTION.match(line) else None


class Source:
    """One version of a file. Lines are numbered from 1."""

    def __init__(self, text: str) -> None:
        self.lines = ["", *map(str.rstrip, _without_comments(text).split("\n"))]
        self.functions: list[Function] = []
        self._prototypes: set[int] = set()
        self._find_functions()

    def _code(self) -> Iterator[tuple[int, str]]:
        """Yield the lines that are not the preprocessor's."""
        is_continued = False
        for number, line in enumerate(self.lines):
            if line and not is_continued and not line.lstrip().startswith("#"):
                yield number, line
            else:
                is_continued = line.endswith("\\")

    def _find_functions(self) -> None:
        name, first, is_in_body = None, 0, False
        for number, line in self._code():
            if not is_in_body and re.match("[A-Za-z_]", line):
                name, first = _name_in(line), number
            if not name:
                continue
            if line.startswith("}") or (not is_in_body and "{" in line and line.endswith("}")):
                self.functions.append(Function(name, range(first, number + 1)))
                name, is_in_body = None, False
            elif "{" in line:
                is_in_body = True
            elif not is_in_body and line.endswith(";"):
                # A macro in capitals may define anything.
                self._prototypes.update(() if name.isupper() else range(first, number + 1))
                name = None

    @cached_property
    def _function_by_line(self) -> dict[int, Function]:
        return {line: function for function in self.functions for line in function.lines}

    def function_at(self, line: int) -> Function | None:
        return self._function_by_line.get(line)

    def text_of(self, function: Function) -> str:
        return " ".join(word for line in function.lines for word in self.lines[line].split())

    def is_declaration(self, line: int) -> bool:
        """Say whether a line lies outside functions, and could change the code of any."""
        is_inert = line in self._prototypes or _INCLUDE.match(self.lines[line])
        return not (is_inert or self.function_at(line))

    def statement_up_to(self, line: int) -> range:
        """List a line and the earlier lines of its statement, the last first."""
        first = line
        while (before := self.lines[first - 1].lstrip()) and not (
            before.endswith(_ENDS_OF_STATEMENTS) or before.startswith("#")
        ):
            first -= 1
        return range(line, first - 1, -1)


class FileDiff:
    """A change to comments or to white space within a line is none."""

    def __init__(self, name: str, base: str, new: str) -> None:
        self.name = name
        self.sources = self.base, self.new = Source(base), Source(new)
        before, after = ([" ".join(line.split()) for line in one.lines] for one in self.sources)
        steps = difflib.SequenceMatcher(None, before, after).get_opcodes()
        self.hunks = [Hunk(*ends) for tag, *ends in steps if tag != "equal"]
        removed = (n for hunk in self.hunks for n in range(hunk.base_start, hunk.base_end))
        added = (n for hunk in self.hunks for n in range(hunk.new_start, hunk.new_end))
        # The lines that only the base has, and those that only the new version has.
        self.changed = (
            [line for line in removed if self.base.lines[line]],
            [line for line in added if self.new.lines[line]],
        )

    def changed_texts(self, side: int) -> list[str]:
        return [self.sources[side].lines[line] for line in self.changed[side]]

    @cached_property
    def functions(self) -> tuple[list[Function], list[Function]]:
        """List the changed functions as the base has them, and as the new version does."""
        of_base, of_new = (
            set(map(source.function_at, lines))
            for source, lines in zip(self.sources, self.changed, strict=True)
        )
        # A function may only have lost lines, or only have gained some.
        for hunk in self.hunks:
            old, new = self.base.function_at(hunk.base_start), self.new.function_at(hunk.new_start)
            if old and new and old.name == new.name and (old in of_base or new in of_new):
                of_base.add(old)
                of_new.add(new)
        # A function may have moved, or have lent its last brace to one that was added after it.
        before, after = ({s.text_of(one) for one in s.functions} for s in self.sources)
        return (
            [f for f in self.base.functions if f in of_base and self.base.text_of(f) not in after],
            [f for f in self.new.functions if f in of_new and self.new.text_of(f) not in before],
        )

    @cached_property
    def changes_declarations(self) -> bool:
        sides = zip(self.sources, self.changed, strict=True)
        return any(source.is_declaration(line) for source, lines in sides for line in lines)
