"""Text for a terminal: what other programs printed, plurals, and columns."""

from collections.abc import Sequence


def last_lines(output: str | bytes | bytearray, count: int = 8) -> str:
    text = output if isinstance(output, str) else output.decode(errors="replace")
    return "\n".join([line[:300] for line in text.splitlines() if line.strip()][-count:])


def printable(text: str) -> str:
    """Blank control characters, so that a rank's or stranger's text cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_aside(text: str, aside: str | None) -> str:
    return f"{text} ({aside})" if aside else text


def qualified(metric: str, *, modelled: bool = False, emulated: bool = False) -> str:
    """Name a metric, and say so if it was not measured on real hardware."""
    return with_aside(metric, "modelled" if modelled else "emulated" if emulated else None)


def listed(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    rest = [f"and {len(names) - most:,} more"] if names[most:] else []
    return separator.join([*names[:most], *rest])


def align(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Return a line for each row. `right` lists the columns that are aligned right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            text.rjust(width) if index in right else text.ljust(width)
            for index, (text, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
