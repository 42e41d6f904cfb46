"""What drivers and nodes are told of a run, beyond its jobs."""

from dataclasses import dataclass
from typing import Self

from fabdiff.model.program import Program
from fabdiff.model.program_cells import programs_of
from fabdiff.model.settings import (
    SETTINGS,
    MeterSettings,
    NodeSettings,
    PlacementSettings,
    Settings,
)


@dataclass(frozen=True, kw_only=True)
class TestbedSpec(MeterSettings, PlacementSettings, NodeSettings):
    """Where the ranks go, what they are metered with, and what all of their trials share."""

    timeout: float
    # Unless the user gave the timeout, a probe or a scenario that hangs is ended within seconds.
    is_timeout_given: bool
    has_probes: bool = False
    measures: bool = True  # if it only asks the nodes, it need not wait for their locks
    keep_env: str | None
    hint_fields: dict[str, str]
    providers: list[str]  # those that the user named
    programs: dict[str, Program]
    run_limit: float
    has_built_in_cells: bool

    @classmethod
    def of(cls, settings: Settings) -> Self:
        programs = programs_of(settings)
        shared = cls.__dataclass_fields__.keys() & SETTINGS.keys() - {"programs"}
        return cls(
            **{name: getattr(settings, name) for name in shared},
            providers=[str(name) for name in settings.axes.get("provider", ())],
            is_timeout_given="timeout" in settings.given,
            programs=programs,
            has_built_in_cells=not programs
            or bool(settings.axes and not settings.measures_only_programs),
        )
