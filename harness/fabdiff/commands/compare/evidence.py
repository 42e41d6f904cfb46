"""What a failure left behind, in brief: its stacks, and libfabric's warnings."""

import itertools
from collections.abc import Iterator, Sequence

from fabdiff.analysis.result import CellResult
from fabdiff.base.text import align, listed, plural
from fabdiff.model.trial import Frame
from fabdiff.report.document import Block, Output, Paragraph

_MOST_STACKS, _MOST_FRAMES, _MOST_NAMES = 4, 8, 4


def _row(frame: Frame) -> tuple[str, str]:
    in_object = frame.object if frame.offset is None else f"{frame.object}+{frame.offset:#x}"
    return frame.function or "??", f"{frame.file}:{frame.line}" if frame.file else in_object


def _lines(frames: Sequence[Frame]) -> tuple[str, ...]:
    """Begin at the call into libc, since an abort's inner frames would fill all the room."""
    in_libc = len(list(itertools.takewhile(lambda frame: frame.is_in_libc, frames)))
    shown = frames[max(0, in_libc - 1) :] if frames[in_libc:] else frames
    lines = align([_row(frame) for frame in shown[:_MOST_FRAMES]])
    more = len(shown[_MOST_FRAMES:])
    return (*lines, f"and {plural(more, 'more frame')}") if more else tuple(lines)


def blocks(cell: CellResult) -> Iterator[Block]:
    ranks: dict[tuple[str, ...], list[str]] = {}
    for name, frames in cell.frames.items():
        ranks.setdefault(_lines(frames), []).append(name)
    for lines, names in list(ranks.items())[:_MOST_STACKS]:
        yield Paragraph(listed(names, _MOST_NAMES, "; "), "stack")
        yield Output("\n".join(lines), is_evidence=True)
    if more := len(list(ranks)[_MOST_STACKS:]):
        yield Paragraph(f"The JSON has {plural(more, 'more stack')}.")
    if cell.log:
        yield Paragraph(f"With FI_LOG_LEVEL=warn, {cell.new} prints this and {cell.base} does not:")
        yield Output(cell.log, is_evidence=True)
