"""Settings as the flags that would ask for them, for help and for saying how to repeat a run."""

from collections.abc import Collection

from fabdiff.base import units
from fabdiff.model.cells import FITTED_AXES, Cell
from fabdiff.model.program_cells import UNNAMED, ProgramCell, programs_of
from fabdiff.model.settings import SETTINGS, ProgramSettings, Setting, Settings, declared_in

_DEFAULTS = Settings()
_OF_PROGRAMS = declared_in(ProgramSettings)


def flag_of(name: str) -> str:
    is_repeated = name in SETTINGS and SETTINGS[name].repeats
    return f"--{(name.removesuffix('s') if is_repeated else name).replace('_', '-')}"


def flags_of(command: str) -> dict[str, Setting]:
    """Give the settings that a command has flags for. One that no setting names has compare's."""
    own = {name: s for name, s in SETTINGS.items() if s.parse and command in s.commands}
    return own or flags_of("compare")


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
        _as_typed(name, value) if setting.metavar and value not in (None, [], {}) else ""
    )


def _is_needed(cell: Cell, axis: str) -> bool:
    """Say whether leaving out an axis's flag would give a different cell."""
    # With no flag, such a provider would be asked again, and might give another answer.
    if axis in FITTED_AXES and not cell.provider.has_known_defaults:
        return True
    if axis == "workload":  # A run's catalogue may lack the default workload.
        return axis in cell.changed
    others = {name: value for name, value in cell.values.items() if name != axis}
    return Cell(others, cell.catalogue).id != cell.id


def _of_cell(settings: Settings, cell: Cell) -> list[str]:
    if not isinstance(cell, ProgramCell):
        return [f"--set={axis}={v}" for axis, v in cell.values.items() if _is_needed(cell, axis)]
    name = cell.workload.name
    program = programs_of(settings).get(name)
    own = {key: getattr(program, key, None) for key in ("run", "server", "ready", "parse")}
    own |= {"program": None if name == UNNAMED else name, "test": cell.test, "size": cell.size}
    return [
        *(f"--{key}={value}" for key, value in own.items() if value is not None),
        *(f"--metric={text}" for text in (program.metrics if program else ())),
        *(f"--parameter={key}={value}" for key, value in cell.parameters.items()),
    ]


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
        if setting.metavar
        and name not in without
        and (name not in _OF_PROGRAMS or name == "run_limit")
    }
    defaults = Settings.of({"exact": settings.exact})
    return [
        *(f"--gate={gate}" for gate in offered.pop("gates", ())),
        *_of_cell(settings, cell),
        *(["--exact"] if settings.exact and "exact" in flags_of(command) else []),
        *(f"--event={event}" for event in offered.pop("events", ())),
        *(
            f"{flag_of(name)}={_as_typed(name, value)}"
            for name, value in offered.items()
            if value != getattr(defaults, name)
        ),
    ]
