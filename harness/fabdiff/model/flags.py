"""Settings as the flags that would ask for them, for help and for saying how to repeat a run."""

from collections.abc import Collection

from fabdiff.base import units
from fabdiff.model.cells import Cell
from fabdiff.model.settings import SETTINGS, Setting, Settings

_DEFAULTS = Settings()


def flag_of(name: str) -> str:
    is_repeated = name in SETTINGS and SETTINGS[name].repeats
    return f"--{(name.removesuffix('s') if is_repeated else name).replace('_', '-')}"


def flags_of(command: str) -> dict[str, Setting]:
    return {name: one for name, one in SETTINGS.items() if one.parse and command in one.commands}


def _as_typed(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float) and SETTINGS[name].metavar == "TIME":
        return units.format_exact_time(value)
    if isinstance(value, float):
        return f"{100 * value:g}%" if SETTINGS[name].metavar == "PERCENT" else f"{value:g}"
    return str(value)


def default_of(name: str) -> str:
    """Describe a setting's default for a reader. It is empty where there is nothing to say."""
    setting, value = SETTINGS[name], getattr(_DEFAULTS, name)
    return setting.if_unset or (
        _as_typed(name, value) if setting.metavar and value not in (None, []) else ""
    )


def _is_needed(cell: Cell, axis: str) -> bool:
    """Say whether leaving out an axis's flag would give a different cell."""
    if axis == "workload":  # A run's catalogue may lack the default workload.
        return axis in cell.changed
    others = {name: value for name, value in cell.values.items() if name != axis}
    return Cell(others, cell.catalogue).id != cell.id


def as_flags(
    command: str, settings: Settings, cell: Cell, without: Collection[str] = ()
) -> list[str]:
    """Give the flags that repeat one cell. The settings may have at most one gate."""
    # There is no flag for one metric's margin, and with one gate none is needed.
    margin = settings.margins.get("".join(settings.gates), settings.margin)
    settings = settings.replace(margin=margin)
    offered = {
        name: getattr(settings, name)
        for name, setting in flags_of(command).items()
        if setting.metavar and name not in without
    }
    defaults = Settings.of({"exact": settings.exact})
    return [
        *(f"--gate={gate}" for gate in offered.pop("gates", ())),
        *(f"--set={axis}={value}" for axis, value in cell.values.items() if _is_needed(cell, axis)),
        *(["--exact"] if settings.exact and "exact" in flags_of(command) else []),
        *(f"--event={event}" for event in offered.pop("events", ())),
        *(
            f"{flag_of(name)}={_as_typed(name, value)}"
            for name, value in offered.items()
            if value != getattr(defaults, name)
        ),
    ]
