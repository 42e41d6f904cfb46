"""`fabdiff report`."""

import re
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from fabdiff.base.errors import UsageError, choose, located
from fabdiff.base.paths import write_atomically
from fabdiff.base.units import parse_size
from fabdiff.commands import terminal
from fabdiff.commands.options import Verbose, anonymize_option, valued

_LONGEST_NOTE = 10_000
_ONLY_FOR = {
    "--max-size": ("mail", "archive"),
    "--text-only": ("mail",),
    "--to": ("mail",),
    "--from": ("mail",),
    "--note": ("mail", "markdown", "html"),
    "--bisect": ("mail", "markdown", "html", "archive"),
}


def _check_flags(format_name: str, given: dict[str, object]) -> None:
    for flag, formats in _ONLY_FOR.items():
        if given[flag] and format_name not in formats:
            raise UsageError(f"{flag} goes with --format {' or '.join(formats)}.")
    if len(str(given["--note"])) > _LONGEST_NOTE:
        raise UsageError(f"--note is over the limit of {_LONGEST_NOTE:,} characters. Shorten it.")


def _check_out(sources: list[Path | None], out: Path | None, format_name: str) -> None:
    from fabdiff.commands.report.inputs import refuse_to_overwrite

    if out:
        refuse_to_overwrite(out, filter(None, sources))
    if format_name == "archive" and not out and sys.stdout.isatty():
        raise UsageError("an archive is not text. Give --out run.tar.xz.")


@dataclass(frozen=True)
class _Saved:
    """The flags for output that was saved without fabdiff."""

    base: list[str]
    new: list[str]
    names: str
    parse: str | None
    metrics: list[str]

    def check(self, source: Path | None, out: Path | None) -> None:
        is_used = self.base or self.new or self.parse or self.metrics
        if (source and is_used) or not (source or (self.base and self.new)):
            raise UsageError(
                "report takes a run's DIR, or else both --base FILES and --new FILES. Put a "
                "pattern of files in quotes."
            )
        if out and any(out.match(given) for given in (*self.base, *self.new) if given.strip("./")):
            raise UsageError(f"--out {out} would overwrite a sample. Choose another path.")

    def files(self) -> list[Path]:
        from fabdiff.commands.report.imported import files_named

        return [*files_named(self.base), *files_named(self.new)]

    def as_run(self, directory: Path) -> Path:
        from fabdiff.commands.report import imported
        from fabdiff.model.program import Program, parse_format, parse_metrics
        from fabdiff.model.version import check_name

        if len(names := dict.fromkeys(map(str.strip, self.names.split(",")))) != 2:
            raise UsageError("--names takes two different names, as in --names 1.22.0,2.6.0.")
        for name in names:
            check_name(name)
        parse = self.parse and parse_format(self.parse)
        program = Program(run="", parse=parse, metrics=parse_metrics(self.metrics))
        imported.write_run(directory, dict(zip(names, (self.base, self.new), strict=True)), program)
        return directory


def _is_stream(path: Path) -> bool:
    """Say whether a path cannot be replaced, as a FIFO, /dev/stdout or bash's >(...) cannot."""
    names_a_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", str(path))
    is_special = not path.is_symlink() and (path.is_fifo() or path.is_char_device())
    return bool(names_a_descriptor) or is_special


def _deliver(content: str | bytes, out: Path | None, format_name: str) -> None:
    if not out and format_name == "text" and isinstance(content, str):
        terminal.deliver(content)
        return
    raw = content.encode(errors="replace") if isinstance(content, str) else content
    if out and _is_stream(out):
        out.write_bytes(raw)
    elif out:
        write_atomically(out, raw)
    else:
        sys.stdout.buffer.write(raw)
        sys.stdout.buffer.flush()


def report(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]",
            help="A run, hunt or bisect; the directory above many runs; or an archive or mail.",
        ),
    ] = None,
    format_name: Annotated[
        str,
        valued(
            "FORMAT",
            "text, mail, html, markdown, junit, github, json, csv, series, bencher or archive.",
            "--format",
        ),
    ] = "text",
    out: Annotated[Path | None, valued("PATH", "Write here instead of to stdout.")] = None,
    note: Annotated[str | None, valued("TEXT", "Your own words, to open with.")] = None,
    anonymize: Annotated[
        bool | None,
        anonymize_option(
            "Keep only what is known to be safe to publish, or keep everything. "
            "[default: anonymize all but text and json]"
        ),
    ] = None,
    bisect: Annotated[
        Path | None, valued("DIR", "The bisect of this run. [default: one found beside it]")
    ] = None,
    to: Annotated[str | None, valued("ADDRESS", "For the mail, which is never sent.")] = None,
    sender: Annotated[
        str | None,
        valued(
            "ADDRESS",
            "For the mail. [default: a placeholder; git's author with --no-anonymize]",
            "--from",
        ),
    ] = None,
    max_size: Annotated[
        str | None, valued("SIZE", "Of the mail or archive. [default: 100k for mail]")
    ] = None,
    text_only: Annotated[
        bool, typer.Option("--text-only", help="A mail with no attachments, and charts as text.")
    ] = False,
    verbose: Verbose = False,
    charts: Annotated[Path | None, valued("DIR", "Also draw the charts, into DIR.")] = None,
    image_format: Annotated[
        str | None, valued("LIST", "For --charts: png, svg or pdf. [default: png,svg]")
    ] = None,
    plots: Annotated[Path | None, valued("DIR", "Your own copies of the gnuplot scripts.")] = None,
    base: Annotated[
        list[str] | None,
        valued(
            "FILES",
            "In place of DIR, a program's saved output: a file, directory or quoted pattern.",
            "--base",
        ),
    ] = None,
    new: Annotated[
        list[str] | None, valued("FILES", "The same, of the other version.", "--new")
    ] = None,
    names: Annotated[str, valued("BASE,NEW", "What to call those two versions.")] = "base,new",
    parse: Annotated[str | None, valued("FORMAT", "Their format. [default: recognised]")] = None,
    metric: Annotated[
        list[str] | None,
        valued("NAME:more|less=REGEX", "A figure in them; repeatable.", "--metric"),
    ] = None,
) -> None:
    """Judge a stored run again, and write it up. This needs no libfabric."""
    from fabdiff.commands.history.stored import History
    from fabdiff.commands.report.load import open_path
    from fabdiff.report import gnuplot, mail
    from fabdiff.report.formats import FOR_ONES_OWN_USE, FORMATS
    from fabdiff.report.request import Request

    format_name = choose("--format", format_name, FORMATS)
    values = max_size, text_only, to, sender, note, bisect
    _check_flags(format_name, dict(zip(_ONLY_FOR, values, strict=True)))
    saved = _Saved(base or [], new or [], names, parse, metric or [])
    saved.check(source, out)
    if plots and not (plots.is_dir() and (charts or format_name in ("mail", "html"))):
        raise UsageError("--plots must name a directory, and goes with --charts, mail or html.")
    if image_format and not charts:
        raise UsageError("--image-format goes with --charts DIR.")
    images = [
        choose("--image-format", word, gnuplot.IMAGE_FORMATS)
        for word in (image_format.split(",") if image_format else ())
    ]
    with located("--max-size"):
        limit = max(parse_size(max_size), 1) if max_size else None
    with located("--to or --from"):
        to, sender = (text and mail.check_addresses(text) for text in (to, sender))
    if anonymize is None:
        anonymize = format_name not in FOR_ONES_OWN_USE
    with_bisect = format_name in _ONLY_FOR["--bisect"]
    with ExitStack() as stack:
        source = source or saved.as_run(Path(stack.enter_context(TemporaryDirectory()), "run"))
        _check_out([source, bisect, *saved.files()], out, format_name)
        opening = open_path(
            source,
            bisect,
            anonymize=anonymize,
            with_bisect=with_bisect,
            is_written_up=with_bisect or format_name == "text",
        )
        opened = stack.enter_context(opening)
        if note and opened.anonymizer:
            note = opened.anonymizer.text(note)
            opened.remarks.append(f"Your note is your own to check. It now reads: {note}")
        request = Request(
            note, plots, limit, text_only, sender, to, anonymize, terminal.say, verbose
        )
        _deliver(FORMATS[format_name](opened.stored, request), out, format_name)
        if format_name == "csv" and isinstance(opened.stored, History):
            terminal.say("These are the steps and drift. --format series has each night's figures.")
        for remark in opened.remarks:
            terminal.say(remark)
        if charts:
            drawn = opened.stored.charts()
            drawn = gnuplot.in_formats(drawn, images) if images else drawn
            terminal.say(gnuplot.draw_all(drawn, charts, plots))
