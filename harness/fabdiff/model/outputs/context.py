"""What the command lines and captions in a log say of the rows below them."""

import re
from collections import Counter
from pathlib import PurePosixPath

BENCHMARK, CAPTION, RANK = "benchmark", "caption", "rank"  # the names of fields
_BENCHMARKS = r"fi_\w+|osu_\w+|ib_\w+_(?:bw|lat)|IMB-\w+|NP[a-z]\w+|\w+_perf"
_PROMPT = re.compile(
    r"(?:\[[^\]]{1,80}\][$#%]|[\w.() -]{0,40}\w@[^$#%]{1,120}[$#%]|\$|\++) +(\S.*)"
)
# With no prompt, a line is a command only if it starts a launcher or a benchmark.
_COMMAND = re.compile(rf"(?:^|[\s/])(?:mpirun|mpiexec|srun|{_BENCHMARKS})(?: +-+\w| *:?$)")
_CAPTION = re.compile(r'([^"#:]{1,60}):|[=*-]{2,} *(\w.{0,60}?) *[=*-]{2,}|#{2,} (\w.{0,60})')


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
        self.fields: dict[str, str] = {}
        self._exported: dict[str, str] = {}

    def is_command(self, line: str) -> bool:
        prompt = _PROMPT.fullmatch(line)
        if not prompt and not _COMMAND.search(line):
            if caption := _CAPTION.fullmatch(line):
                self.fields = self.fields | {CAPTION: "".join(caption.groups(""))}
            return False
        command = prompt[1] if prompt else line
        if command.startswith("export "):
            self._exported |= _fields_of(command.removeprefix("export "))
        kept = {name: text for name, text in self.fields.items() if name == CAPTION}
        self.fields = kept | self._exported | _fields_of(command)
        return True
