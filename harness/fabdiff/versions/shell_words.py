"""The words of a shell script, and which it writes to, as far as that shows without running it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?[-=]([^{}]*))?\}|(\w+))")
_OWN_DIRECTORY = re.compile(
    r"\$\(\s*(?:cd\s+\"?\$\()?dirname\b.*?\)+(?:[^()\n]*pwd\))?|\$\{0%/\*\}"
)
# shlex is of no use here: it gives up at a lone quote, as in a here-document or another language.
_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
      | (?P<operator>[<>]+[&|]?|[;&|()`\n])
      | (?:"[^"]*"|'[^']*'|\\.|[^\s<>;&|()`"'])+""",
    re.VERBOSE,
)
_QUOTING = re.compile(r""""([^"]*)"|'([^']*)'|\\(.)""")
_WRITERS = ("tee", "touch", "rm")
_COPIERS = ("cp", "mv", "ln", "install")
_KEYWORDS = ("if", "then", "else", "do", "{")


@dataclass(frozen=True)
class Word:
    text: str
    is_written: bool


def _writes_next(operands: list[str]) -> bool:
    """Say whether a command that begins with these words writes to its next operand."""
    program = operands[0] if operands else ""
    return program in _WRITERS or (program in _COPIERS and len(operands) > 1)


def _expand(text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[3]) or found[2] or found[0]

    return VARIABLE.sub(value, text)


def words(script: str, environment: Mapping[str, str], path: Path | None = None) -> Iterator[Word]:
    """Yield each word with its variables expanded, and also the words within a quoted one.

    `path` is the script's own, by which it may find the files beside it.
    """
    if path:
        script = _OWN_DIRECTORY.sub("${own_directory}", script)
    variables = {**environment, "own_directory": str(path.parent) if path else ""}
    operator, operands = "", list[str]()
    for token in _TOKEN.finditer(script.replace("\\\n", " ")):
        if token["comment"] or token["operator"]:
            operator = token["operator"] or ""
            operands = operands if operator.startswith(("<", ">")) else []
            continue
        unquoted = _QUOTING.sub(lambda quoted: "".join(quoted.groups("")), token[0])
        text = _expand(unquoted, variables)
        if assignment := re.fullmatch(r"([\w-]+)=(.*)", text, re.DOTALL):
            variables[assignment[1]] = text = assignment[2]
        is_written = ">" in operator or (operator != "<" and _writes_next(operands))
        yield Word(text, is_written)
        if not is_written and unquoted != token[0] and re.search(r"\s", unquoted):
            yield from words(unquoted, variables)
        if not (operator in ("<", ">", ">>") or assignment or text in _KEYWORDS or text[:1] == "-"):
            operands.append(text)
        operator = ""
