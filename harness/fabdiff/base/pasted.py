"""Output as people keep it: under launchers' labels, a CI's times, quotes, indents and colours."""

import itertools
import re
from typing import NamedTuple

_COLOUR = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_SPACE = re.compile("[\xa0\u2002-\u200a\u202f]")
_INVISIBLE = re.compile("[\0\ufeff\u200b]")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_DATE_AND_CLOCK = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
_OPEN_MPIS_TIME = rf"[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} +\d\d? {_CLOCK} \d{{4}}"
_PREFIXES = (
    r"[>|]",
    # GitHub's saved logs name the job and the step first. GitLab's name the stream after the time.
    rf"(?:[^\t]{{1,80}}\t[^\t]{{1,80}}\t)?{_DATE_AND_CLOCK}(?: \d\d[OE]\+?)?:?",
    _OPEN_MPIS_TIME,
    rf"(?:[A-Z][a-z]{{2}} +\d\d? )?{_CLOCK}:?",
    rf"\[(?:{_DATE_AND_CLOCK}|{_CLOCK}| *\d+\.\d{{3,}})\]",
    r"\[[\w@.-]+,(?P<open_mpi>\d+)\](?:\[[\w:.-]+\])?(?:<std(?:out|err)>:|(?= ))",
    r"\[(?P<hydra>\d+)\](?= )",
    r"(?P<srun_or_pdsh>[\w.-]{0,63}\d):(?=\s|$)",
    r"[a-z][\w.-]{0,63}\d (?P<cray_pals>\d+):(?=\s|$)",
    r"\[pod/(?P<kubernetes>[\w./-]+)\]",
    r"(?P<compose>[a-z][\w.-]{0,63}[-_]\d+) +\|",
)
_PREFIX = re.compile(rf"[ \t]*(?:{'|'.join(_PREFIXES)}) ?", re.ASCII)
_WORD_AND_COLON = re.compile(
    r"[ \t]*([\w.-]{1,64}):(?: |$)(?=(\s*(?:\w+:(?:\s|$)|[#{]))?)", re.ASCII
)


class Line(NamedTuple):
    label: str  # the rank or host that printed it; empty if none is named
    text: str  # with the indent that follows its prefixes


def without_colours(text: str) -> str:
    """Also make all spaces and line ends plain ones."""
    return "\n".join(_SPACE.sub(" ", _INVISIBLE.sub("", _COLOUR.sub("", text))).splitlines())


def _without_prefixes(text: str, label: str = "") -> Line:
    start, tag = 0, None
    while found := _PREFIX.match(text, start):
        tag = tag or (found[0].lstrip() if found["hydra"] or found["open_mpi"] else None)
        # A second number with a colon is the program's own, as NetPIPE's count of rows is.
        label = label or (found[found.lastgroup] if found.lastgroup else "")
        start = found.end()
    text = text[start:]
    if tag:  # mpiexec puts its tag before each piece that a rank flushes, even inside a line.
        text = re.sub(rf"(?:{_OPEN_MPIS_TIME})?{re.escape(tag.rstrip())} ?", " ", text)
    return Line(label, text)


def lines_of(text: str) -> list[Line]:
    """Split a text into lines, each without what a launcher, a CI or a mailer put before it.

    A host's name with no digit looks like any key. It counts as a label if it begins two lines in
    a row, or stands before a key, a comment or an object.
    """
    lines = [_without_prefixes(line) for line in without_colours(text).split("\n")]
    words = [None if line.label else _WORD_AND_COLON.match(line.text) for line in lines]
    hosts = {one[1] for one in words if one and one[2]}
    hosts |= {a[1] for a, b in itertools.pairwise(words) if a and b and a[1] == b[1]}
    return [
        _without_prefixes(line.text[word.end() :], word[1]) if word and word[1] in hosts else line
        for line, word in zip(lines, words, strict=True)
    ]
