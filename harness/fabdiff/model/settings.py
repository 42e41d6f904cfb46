"""How a run measures and judges. Each setting is declared once, in the class of its concern.

Flags, config keys, help, the reference page, resuming, `bisect --from` and anonymizing all follow
from these declarations. `Settings` joins the concerns, and is stored as one flat object.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, get_args

import msgspec

from fabdiff.base import units
from fabdiff.base.errors import located
from fabdiff.model import parsers, toml_values
from fabdiff.model import program as of_programs
from fabdiff.model.catalogue import Value
from fabdiff.model.cells import Expectation, is_selected
from fabdiff.model.privacy import Privacy, Public, Withheld
from fabdiff.model.survey import USES
from fabdiff.model.version import Spec

EXACT_MARGIN = 0.01

_COMPARING = ("compare", "survey", "nightly")
_JUDGING = (*_COMPARING, "bisect")
_MEASURING = (*_JUDGING, "hunt")
_ALL = (*_MEASURING, "doctor")
_AND_TRIAGE = (*_ALL, "triage")

_NAMING_METRICS = (("gates", "--gate"), ("margins", "margins"))

_PMU = r"\w{1,64}(:\d{1,2})?"
_PMU_EXAMPLE = "uncore_iio_3, or amd_df:2 with the part"
_ADDRESS = r"[\w:][\w.:%-]{0,252}"

# A stored run is held to these ranges. Flags and configs are checked by their parsers.
_Margin = Annotated[float, msgspec.Meta(ge=0)]
_Bytes = Annotated[int, msgspec.Meta(ge=1)]
_Selection = dict[str, list[Value]]


@dataclass(frozen=True)
class Setting:
    help: str
    metavar: str = ""
    parse: Callable[[Any], object] | None = None  # a setting has a flag only if it has a parser
    from_toml: Callable[[object], object] | None = None  # where a config needs more than `parse`
    if_unset: str = ""  # what help gives as the default, where that is no one value
    repeats: bool = False  # its flag is the singular, and `parse` gets a list
    commands: tuple[str, ...] = _MEASURING  # the commands that have its flag
    is_in_configs: bool = True
    resumable: bool = False  # it changes no trial, so a resumed run may change it
    # `bisect --from` takes it from a run, which may be a stranger's, or only on the same nodes.
    inherited: Literal["always", "on the same nodes", "never"] = "never"
    privacy: Privacy | None = None  # what an anonymized copy shows of it; None withholds it


# A harmless setting says how to measure or judge, and can neither run nor reach anything.
_harmless = functools.partial(Setting, inherited="always", privacy="public")
_of_the_nodes = functools.partial(
    Setting, commands=_ALL, inherited="on the same nodes", privacy="public"
)
_limit = functools.partial(Setting, resumable=True, privacy="public")


@dataclass(frozen=True, kw_only=True)
class MatrixSettings:
    """These say which cells and versions to measure."""

    axes: Annotated[
        _Selection,
        Setting("The values of each axis.", from_toml=toml_values.toml_selection, privacy="public"),
    ] = field(default_factory=dict)
    exclude: Annotated[
        list[_Selection],
        Setting("Cells to leave out.", from_toml=toml_values.toml_excludes, privacy="public"),
    ] = field(default_factory=list)
    checked_elsewhere: Annotated[
        list[str],
        _limit(
            "In a patch check, files or folders whose code need not run here, such as prov/efa.",
            "PATH[,PATH]",
            lambda texts: [word for text in texts for word in text.replace(",", " ").split()],
            from_toml=toml_values.toml_texts,
            repeats=True,
            commands=("compare",),
        ),
    ] = field(default_factory=list)
    survey: Annotated[
        str | None,
        Setting(
            "Measure a survey's matrix, for all users or for one kind.",
            "|".join(USES),
            parsers.parse_use,
            commands=("nightly",),
            privacy="public",
        ),
    ] = None
    versions: Annotated[
        dict[str, Spec],
        Setting(
            "The versions to compare, by name.",
            from_toml=toml_values.toml_versions,
            privacy="left out",
        ),
    ] = field(default_factory=dict)
    config_file: Annotated[
        str | None,
        Setting("The config that lists those versions.", is_in_configs=False, privacy="path"),
    ] = None


_WITH_PROGRAMS = ("compare", "nightly", "bisect", "hunt")
_of_a_program = functools.partial(Setting, commands=_WITH_PROGRAMS, is_in_configs=False)


@dataclass(frozen=True, kw_only=True)
class ProgramSettings:
    """These say which programs of your own to measure."""

    run: Annotated[
        str | None,
        _of_a_program(
            "Your own program, run by sh in each trial in place of the built-in workloads.",
            "CMD",
            parsers.parse_command,
            commands=(*_WITH_PROGRAMS, "triage"),
            privacy="command",
        ),
    ] = None
    server: Annotated[
        str | None,
        _of_a_program(
            "Its server, which is started first and ended last. $SERVER is its address.",
            "CMD",
            parsers.parse_command,
            commands=(*_WITH_PROGRAMS, "triage"),
            privacy="command",
        ),
    ] = None
    ready: Annotated[
        str | None,
        _of_a_program(
            "What the server prints once it can be reached.",
            "REGEX",
            lambda text: of_programs.parse_pattern(text).pattern,
            if_unset="wait until it listens",
            privacy="pattern",
        ),
    ] = None
    parse: Annotated[
        str | None,
        _of_a_program(
            f"The format of its output: {', '.join(of_programs.FORMATS)}.",
            "FORMAT",
            of_programs.parse_format,
            if_unset="recognised",
            privacy="public",
        ),
    ] = None
    metrics: Annotated[
        list[str],
        _of_a_program(
            "A figure in its output, and which way is better; JSON needs no =REGEX. Repeatable.",
            "NAME:more|less=REGEX",
            of_programs.parse_metrics,
            repeats=True,
            privacy="metric",
        ),
    ] = field(default_factory=list)
    parameters: Annotated[
        dict[str, list[str]],
        _of_a_program(
            "An axis of the program, which its command reads as $NAME. Repeatable.",
            "NAME=LIST",
            of_programs.parse_parameters,
            repeats=True,
            privacy="parameters",
        ),
    ] = field(default_factory=dict)
    tests: Annotated[
        list[str],
        _of_a_program(
            "Judge only this test of its output, as --size judges only those sizes.",
            "NAME",
            lambda texts: [word.strip() for text in texts for word in text.split(",")],
            repeats=True,
            privacy="test",
        ),
    ] = field(default_factory=list)
    program: Annotated[
        str | None,
        _of_a_program(
            "Measure only this program of the config; or the name to give --run.",
            "NAME",
            of_programs.parse_program_name,
            privacy="public",
        ),
    ] = None
    programs: Annotated[
        dict[str, of_programs.Program],
        Setting(
            "Your own programs, by name.", from_toml=toml_values.toml_programs, privacy="public"
        ),
    ] = field(default_factory=dict)
    run_limit: Annotated[
        float,
        _limit(
            "A program that runs this long has hung.",
            "TIME",
            parsers.time_within("1s", "24h"),
            if_unset="5m",
            commands=_WITH_PROGRAMS,
            inherited="always",
        ),
    ] = 300.0

    @property
    def measures_only_programs(self) -> bool:
        return bool(self.run or self.program)


@dataclass(frozen=True, kw_only=True)
class NodeSettings:
    """These say where to measure, and what to ask of Slurm."""

    on: Annotated[
        str,
        Setting(
            "local, lab, ssh:CLIENT,SERVER[,MORE...] or slurm[:PARTITION].",
            "WHERE",
            parsers.parse_line,
            commands=_AND_TRIAGE,
            privacy="on",
        ),
    ] = "local"
    nodes: Annotated[
        int | None,
        _of_the_nodes(
            "The nodes to ask Slurm for. Those that one trial does not need take other cells.",
            "N",
            parsers.count_within(1, 128),
            if_unset="one for each rank, or the job's",
            commands=_MEASURING,
            resumable=True,
        ),
    ] = None
    constraint: Annotated[
        str | None,
        _of_the_nodes("Slurm's constraint.", "FEATURES", parsers.parse_line, privacy="site"),
    ] = None
    account: Annotated[
        str | None, _of_the_nodes("Slurm's account.", "NAME", parsers.parse_line, privacy="site")
    ] = None
    exclusive: Annotated[
        bool, _of_the_nodes("Whether to ask Slurm for whole nodes.", "on|off", units.parse_switch)
    ] = True
    time_limit: Annotated[
        float | None,
        _of_the_nodes(
            "Slurm's time limit. The run asks for nodes again if it is reached.",
            "TIME",
            parsers.time_within("1m", "240h"),
            resumable=True,
        ),
    ] = None
    queue: Annotated[
        float,
        _of_the_nodes(
            "How long to wait for nodes.",
            "TIME",
            parsers.time_within("1s", "240h"),
            if_unset="1h",
            resumable=True,
        ),
    ] = 3600.0


@dataclass(frozen=True, kw_only=True)
class JudgingSettings:
    """These say what counts as a regression."""

    gates: Annotated[
        list[str],
        Setting(
            "The metrics that decide.",
            "METRIC",
            parsers.parse_gates,
            if_unset="by cell",
            repeats=True,
            commands=_JUDGING,
            privacy="public",
        ),
    ] = field(default_factory=list)
    margin: Annotated[
        _Margin,
        _harmless(
            "The change that matters.",
            "PERCENT",
            units.parse_margin,
            if_unset="5%, or 1% with --exact",
            commands=_JUDGING,
        ),
    ] = 0.05
    margins: Annotated[
        dict[str, _Margin],
        _harmless("A margin for each of some metrics.", from_toml=toml_values.toml_margins),
    ] = field(default_factory=dict)
    expect: Annotated[
        list[Expectation],
        Setting(
            "Cells in which a regression is known, each with its reason.",
            from_toml=toml_values.toml_expectations,
            resumable=True,
            privacy="left out",
        ),
    ] = field(default_factory=list)

    def expectation(self, cell: Mapping[str, Value]) -> str | None:
        return next((known.reason for known in self.expect if is_selected(cell, known.cells)), None)


@dataclass(frozen=True, kw_only=True)
class LimitSettings:
    """These say when to stop."""

    budget: Annotated[
        float | None,
        _limit(
            "The time for the whole run.",
            "TIME",
            parsers.time_within("1s", "240h"),
            if_unset="3m, or what the matrix needs; 5m for a survey; 10m for a triage",
            commands=(*_MEASURING, "triage"),
        ),
    ] = None
    trials: Annotated[
        int | None,
        _limit(
            "The most trials of each version in each cell.",
            "N",
            parsers.count_within(1, 100_000),
            commands=_JUDGING,
        ),
    ] = None
    stop_early: Annotated[
        bool,
        _limit("Whether a decided cell stops.", "on|off", units.parse_switch, commands=_COMPARING),
    ] = True
    timeout: Annotated[
        float,
        _limit(
            "A trial that is this long overdue has hung.",
            "TIME",
            parsers.time_within("1s", "5m"),
            commands=_ALL,
            inherited="always",
        ),
    ] = 10.0
    retries: Annotated[
        int,
        _limit(
            "How often to repeat a trial that hung or was killed.",
            "N",
            parsers.count_within(0, 100),
            commands=("compare", "nightly"),
        ),
    ] = 0


@dataclass(frozen=True, kw_only=True)
class TrialSettings:
    """These say which trials to run, and for how long."""

    duration: Annotated[
        float | None,
        _harmless(
            "The length of each trial's timed window.",
            "TIME",
            parsers.time_within("1ms", "1h"),
            if_unset="by workload",
            commands=_ALL,
        ),
    ] = None
    warmup: Annotated[
        float,
        _harmless(
            "The traffic before each window.",
            "TIME",
            parsers.time_within("0", "1h"),
            if_unset="20ms, or 5ms in turns",
        ),
    ] = 0.02
    turns: Annotated[
        bool,
        _harmless(
            "Whether the versions take turns where that is sound, or each has separate starts.",
            "on|off",
            units.parse_switch,
            commands=_JUDGING,
        ),
    ] = True
    sweeps: Annotated[
        bool,
        _harmless(
            "Whether one start serves many cells, in a run that has many.",
            "on|off",
            units.parse_switch,
            commands=_COMPARING,
        ),
    ] = True
    counting: Annotated[
        bool, _harmless("Whether to add trials that count syscalls.", "on|off", units.parse_switch)
    ] = True
    long: Annotated[
        bool,
        _harmless(
            "Whether a long pair looks for losses that begin late.",
            "on|off",
            units.parse_switch,
            commands=_COMPARING,
        ),
    ] = True
    exact: Annotated[
        bool,
        _harmless(
            "Count instructions in lockstep under callgrind, in place of timing.",
            parse=bool,
            from_toml=toml_values.toml_switch,
            commands=_JUDGING,
        ),
    ] = False
    profile: Annotated[
        bool,
        _harmless(
            "Profile every cell, and not only those that changed. A hunt keeps perf's stacks.",
            parse=bool,
            from_toml=toml_values.toml_switch,
            resumable=True,
        ),
    ] = False
    floor: Annotated[
        bool,
        Setting(
            "Whether to measure raw too: plain TCP or verbs.",
            "on|off",
            units.parse_switch,
            commands=_COMPARING,
            privacy="public",
        ),
    ] = False
    hints: Annotated[
        str | None,
        Setting(
            "An application's own hints for fi_getinfo: TOML, or the output of `fi_info -v`.",
            "FILE",
            parsers.parse_line,
            resumable=True,
            privacy="path",
        ),
    ] = None
    hint_fields: Annotated[
        dict[Public, Withheld],
        Setting("What that file held.", is_in_configs=False, inherited="always"),
    ] = field(default_factory=dict)
    keep_env: Annotated[
        str | None,
        _of_the_nodes(
            "The site's FI_* variables that every version is to get.",
            "NAME[,NAME]",
            parsers.names_like(r"[\w*]{1,64}", 64, "FI_VERBS_IFACE, or 'FI_CXI_*' for a family"),
        ),
    ] = None
    seed: Annotated[
        int | None,
        _harmless(
            "The seed for the order of trials, and the first of scenarios.",
            "N",
            parsers.count_within(0, 2**53),
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class PlacementSettings:
    """These say which cores and NIC a rank gets. Of two values, the first is for all clients."""

    cpus: Annotated[
        str | None,
        _of_the_nodes("The CPUs to pin to, such as 2:3 or 2-3:4-5.", "CLIENT:SERVER", str.strip),
    ] = None
    device: Annotated[
        str | None,
        _of_the_nodes(
            "The RDMA device; two for client and server.",
            "NAME[,NAME]",
            parsers.names_like(
                r"[\w.-]{1,64}", 2, "mlx5_0, or mlx5_0,mlx5_1 for client and server"
            ),
            if_unset="the fastest with an address",
        ),
    ] = None
    port: Annotated[
        str | None,
        _of_the_nodes(
            "The RDMA device's port.",
            "N[,N]",
            parsers.names_like(r"[1-9]\d{0,2}", 2, "1, or 1,2 for client and server"),
        ),
    ] = None
    address: Annotated[
        str | None,
        Setting(
            "The IP address or interface for the fabric.",
            "ADDR[,ADDR]",
            parsers.names_like(
                _ADDRESS, 2, "ib0, or the client's and the server's IP with a comma between"
            ),
            commands=_AND_TRIAGE,
            privacy="address",
        ),
    ] = None
    control_address: Annotated[
        str | None,
        Setting(
            "Where the server listens.",
            "ADDR",
            parsers.names_like(_ADDRESS, 1, "node2, or as the server's IP"),
            if_unset="where ssh reached it",
            commands=_AND_TRIAGE,
            privacy="address",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class MeterSettings:
    """These say what to count beyond the usual."""

    events: Annotated[
        list[str],
        _harmless(
            "A PAPI or perf event to count; repeatable.", "NAME", parsers.parse_events, repeats=True
        ),
    ] = field(default_factory=list)
    pcie_pmu: Annotated[
        str | None,
        _of_the_nodes(
            "The NIC's uncore PMU, where the kernel does not say.",
            "PMU[,PMU]",
            parsers.names_like(_PMU, 2, _PMU_EXAMPLE),
        ),
    ] = None
    max_payload: Annotated[
        _Bytes, _harmless("The PCIe model's largest payload.", "BYTES", parsers.parse_tlp_size)
    ] = 256
    max_read_request: Annotated[
        _Bytes, _harmless("The PCIe model's largest read request.", "BYTES", parsers.parse_tlp_size)
    ] = 512
    neighbour: Annotated[
        str | None,
        _of_the_nodes(
            "Another card to watch.", "PCI-ADDRESS", parsers.parse_pci_address, commands=_MEASURING
        ),
    ] = None
    neighbour_pmu: Annotated[
        str | None,
        _of_the_nodes(
            "That card's uncore PMU, where the kernel does not say.",
            "PMU",
            parsers.names_like(_PMU, 1, _PMU_EXAMPLE),
            commands=_MEASURING,
        ),
    ] = None
    alongside: Annotated[
        str | None,
        Setting(
            "Your own check, run by sh during each trial.",
            "CMD",
            parsers.parse_command,
            toml_values.toml_command,
            commands=(*_MEASURING, "triage"),
            privacy="command",
        ),
    ] = None
    alongside_better: Annotated[
        str,
        _harmless(
            "Which way the number that it prints is better.",
            "less|more",
            parsers.parse_direction,
            commands=_JUDGING,
        ),
    ] = "less"


@dataclass(frozen=True, kw_only=True)
class HuntSettings:
    """These say what a hunt looks for."""

    factor: Annotated[
        float,
        msgspec.Meta(gt=1),
        _limit(
            "A start this many times below the median has collapsed.",
            "X",
            parsers.parse_factor,
            if_unset="10, or any distinct group from 2",
            commands=("hunt",),
            is_in_configs=False,
        ),
    ] = 10.0


CONCERNS = (
    MatrixSettings,
    ProgramSettings,
    NodeSettings,
    JudgingSettings,
    LimitSettings,
    TrialSettings,
    PlacementSettings,
    MeterSettings,
    HuntSettings,
)


@dataclass(frozen=True, kw_only=True)
class Settings(
    HuntSettings,
    MeterSettings,
    PlacementSettings,
    TrialSettings,
    LimitSettings,
    JudgingSettings,
    NodeSettings,
    ProgramSettings,
    MatrixSettings,
):
    # The settings that a flag or config gave, even at their defaults.
    given: tuple[Public, ...] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        for key, where in () if given.get("run") or given.get("programs") else _NAMING_METRICS:
            with located(where):
                for name in given.get(key, ()):
                    parsers.known_metric(name)
        defaults = {"margin": EXACT_MARGIN} if given.get("exact") else {}
        return cls(**{**defaults, **given}, given=tuple(sorted(given)))

    @property
    def factor_is_given(self) -> bool:
        """With no factor given, a hunt also takes a distinct slow group as collapsed."""
        return "factor" in self.given

    def given_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.given}

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


def declared_in(concern: Any) -> dict[str, Setting]:
    return {name: get_args(hint)[-1] for name, hint in concern.__annotations__.items()}


SETTINGS = {name: one for concern in CONCERNS for name, one in declared_in(concern).items()}
RESUMABLE = [name for name, setting in SETTINGS.items() if setting.resumable]
