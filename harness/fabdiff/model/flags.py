"""Settings as the flags that would ask for them, so that a result can say how to repeat it."""

from collections.abc import Collection

from fabdiff.base import units
from fabdiff.model.cells import Cell
from fabdiff.model.parsers import SCALARS
from fabdiff.model.settings import Settings


def as_flags(settings: Settings, cell: Cell, without: Collection[str] = ()) -> list[str]:
    """For one cell, and settings with at most one gate."""
    values = {name: getattr(settings, name) for name in SCALARS if name not in without}
    # There is no flag for one metric's margin, and with one gate none is needed.
    values["margin"] = settings.margins.get("".join(settings.gates), settings.margin)
    defaults = Settings()
    return [
        *(f"--gate={gate}" for gate in settings.gates),
        *(f"--set={axis}={value}" for axis, value in cell.values.items() if _is_needed(cell, axis)),
        *(f"--event={event}" for event in settings.events),
        *(
            f"--{name.replace('_', '-')}={_as_typed(name, value)}"
            for name, value in values.items()
            if value != getattr(defaults, name)
        ),
    ]


def _is_needed(cell: Cell, axis: str) -> bool:
    """Left out, an axis takes its default, and the endpoint whatever the provider needs."""
    return Cell({name: value for name, value in cell.values.items() if name != axis}).id != cell.id


def _as_typed(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{100 * value:g}%" if name == "margin" else units.format_exact_time(value)
    return str(value)
