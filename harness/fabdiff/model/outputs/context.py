"""What the command lines, captions and other lines of a log say of the rows below them."""

import re
from collections import Counter
from pathlib import PurePosixPath

# This matches a word or a line that counts the runs, or tells their time.
_NUMBERED = re.compile(
    r"(?<![a-z])(run|iter|iteration|rep|repeat|trial|sample|round|attempt)[\W_]{0,3}\d+"
    r"|\d\.(txt|log|out|json)$|^1[7-9]\d{8}(\d{3})*(\.\d+)?$",
    re.IGNORECASE,
)
BENCHMARK, CAPTION, RANK = "benchmark", "caption", "rank"  # the names of fields
ABOVE = "above"  # the first word of those that plain lines give
_NEAR_LINES, _MOST_WORDS, _LONGEST_COMMAND = 3, 12, 4000
_BENCHMARKS = r"fi_\w+|osu_\w+|ib_\w+_(?:bw|lat)|IMB-\w+|NP[a-z]\w+|\w+_perf"
_PROMPT = re.compile(
    r"(?:\[[^\]]{1,80}\][$#%]|[\w.() -]{0,40}\w@[^$#%]{1,120}[$#%]|\$|\++) +(\S.*)"
)
# With no prompt, a line is a command only if it starts a launcher or a benchmark.
_COMMAND = re.compile(rf"(?:^|[\s/])(?:mpirun|mpiexec|srun|{_BENCHMARKS})(?: +-+\w| *:?$)")
_CAPTION = re.compile(
    r'([^"#:]{1,60})[:\uff1a]|[=*-]{2,} *(\w.{0,60}?) *[=*-]{2,}|#{2,} (\w.{0,60})'
)
# Rules, formats' own comments, addresses and measurements name no table.
_NO_TITLE = re.compile(r"^#|^\W*$|0x[0-9a-f]|\d\.\d{3}")


def is_numbered(text: str) -> bool:
    return bool(_NUMBERED.search(text))


def _fields_of(command: str) -> dict[str, str]:
    """Make a field of each word, so that a port that changes does not hide an option that stays."""
    fields, option, count = {}, "argument", Counter[str]()
    for word in re.split(r"\s(?:\||\d?>|&>)", command)[0].rstrip(": ").split():
        name, is_setting, value = word.partition("=")
        if is_setting:
            fields[name] = value
        elif re.match(r"--?[A-Za-z]", word):
            option, fields[f"{word} given"] = word, word
        elif re.fullmatch(_BENCHMARKS, base := PurePosixPath(word).name):
            fields[BENCHMARK] = base
        else:
            fields[f"{option} {count[option]}" if count[option] else option] = word
            count[option] += 1
    return fields


class Context:
    """It sees each line of a text that is no row."""

    def __init__(self) -> None:
        self._command: dict[str, str] = {}
        self._exported: dict[str, str] = {}
        self._caption: dict[str, str] = {}
        self._above: dict[str, str] = {}
        self._unfinished = ""  # a command's lines that end in a backslash
        self._plain_lines: list[str] = []

    def is_command(self, line: str) -> bool:
        line, self._unfinished = self._unfinished + line, ""
        prompt = _PROMPT.fullmatch(line)
        if line.endswith("\\") and len(line) < _LONGEST_COMMAND:
            self._unfinished = line[:-1] + " "
        elif prompt or _COMMAND.search(line):
            command = prompt[1] if prompt else line
            if command.startswith("export "):
                self._exported |= _fields_of(command.removeprefix("export "))
            self._command = _fields_of(command)
            return True
        elif caption := _CAPTION.fullmatch(line):
            self._caption = {CAPTION: "".join(caption.groups(""))}
        elif not _NO_TITLE.search(line):
            self._plain_lines.append(_NUMBERED.sub("", line))
        return False

    def begin_table(self) -> dict[str, str]:
        """Give the fields of the rows that follow. Any word near them may be their title."""
        if lines := self._plain_lines:
            near = {*range(len(lines))[:_NEAR_LINES], *range(-len(lines), 0)[-_NEAR_LINES:]}
            self._above = {
                f"{ABOVE} {line} {place}": word
                for line in near
                for place, word in enumerate(lines[line].split()[:_MOST_WORDS])
            }
        self._plain_lines = []
        return self._above | self._caption | self._exported | self._command

    def forget_plain_lines(self) -> None:
        """A log's lines in the middle of a table say nothing of the next one."""
        self._plain_lines = []
