"""A finding, made ready to be measured again. Nothing that its run names is run unless trusted."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from fabdiff.analysis.finding import Aspect, Finding
from fabdiff.analysis.gathering import lead_of
from fabdiff.analysis.result import CellResult, Result
from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.candidates import Kept
from fabdiff.commands.bisect.from_run import for_a_failure, versions_between
from fabdiff.commands.triage.subject import Subject
from fabdiff.model.cells import MIXED_AXIS, Cell
from fabdiff.model.experiment import Side
from fabdiff.model.metrics import EXACT_METRICS
from fabdiff.model.program_cells import programs_of
from fabdiff.model.settings import SETTINGS, Settings
from fabdiff.model.testbed import TestbedSpec
from fabdiff.model.trial import CLIENT
from fabdiff.model.version import Spec, Version
from fabdiff.nodes.launchers import find_launcher
from fabdiff.planning.repeating import repetition_of
from fabdiff.versions import naming, registry, sources

_PUBLIC_SOURCE = re.compile(r"system|(conda|debian):[\w.=+~-]+")


class UntrustedError(UsageError):
    """The run names something that only the user may name."""


@dataclass(frozen=True)
class Change:
    """Something that a user could set, on the new version or on the kept half of a mixed pair."""

    env: Mapping[str, str] = field(default_factory=dict)
    provider: str | None = None  # both halves must then follow
    is_on_kept: bool = False

    @property
    def label(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.env.items())

    def applied_to(self, version: Version) -> Version:
        name = re.sub(r"[^\w.+]", "-", f"{version.name}+{self.label}") if self.env else version.name
        return msgspec.structs.replace(version, name=name, env={**version.env, **self.env})


@dataclass(frozen=True)
class Case:
    finding: Finding
    lead: CellResult
    settings: Settings  # they repeat the lead, with one gate
    good: Version
    bad: Version
    kept: Kept | None  # the half of a mixed pair that both sides share
    provider: str | None  # a program's is known only if its calls were counted
    expects_hangs: bool  # the run's own timeouts were brief
    could_talk: bool  # good and bad are not known to fail as a mixed pair

    @property
    def is_a_program(self) -> bool:
        return bool(programs_of(self.settings))

    @property
    def slowness(self) -> float:
        """Give the factor by which all takes longer on the finding's nodes, as in the lab."""
        return find_launcher(TestbedSpec.of(self.settings)).slowness

    @property
    def cell(self) -> Cell:
        """Give the finding's cell, if that is a built-in one."""
        return Cell({axis: values[0] for axis, values in self.settings.axes.items()})

    def between(self, good: Version, bad: Version) -> "Case":
        return replace(self, good=good, bad=bad)

    def side(self, version: Version, change: Change | None = None) -> tuple[Side, list[Version]]:
        """Give the side that runs the finding on a version, and the versions that it needs."""
        change, kept = change or Change(), self.kept and self.kept.pinned
        if kept and (change.is_on_kept or change.provider):
            kept = change.applied_to(kept)
        version = version if change.is_on_kept else change.applied_to(version)
        side = Side(version.name, version.name, version.name)
        if self.kept and kept:
            side = self.kept.side(version.name, kept.name)
        versions = {one.name: one for one in (kept, version) if one}
        return msgspec.structs.replace(side, provider=change.provider), list(versions.values())

    def on_the_same_nodes(self, **values: object) -> Settings:
        """Give settings for other work on the finding's nodes."""
        own = self.settings.given_values()
        of_nodes = (n for n in own if n == "hint_fields" or "doctor" in SETTINGS[n].commands)
        return Settings.of({name: own[name] for name in of_nodes if name != "duration"} | values)


def _trusted(version: Version, named: str | None, build: str | None) -> Version:
    """Find a run's version here. Its record may be a stranger's, and name any file to load."""
    if named:
        return msgspec.structs.replace(naming.load(named, build=build), name=version.name)
    if registry.was_measured(version):
        return registry.require_unchanged(version)
    if version.name in registry.names() and registry.load(version.name).is_pinned_as(version):
        return sources.load_current(version.name)
    if _PUBLIC_SOURCE.fullmatch(version.source) and not version.env:
        own = sources.resolve(version.name, Spec(version.source, api=version.api))
        if own.release == version.release:
            return own
    raise UntrustedError(
        f'its version "{version.name}" (libfabric {version.release}) was never measured here, and '
        "fabdiff loads no file that only a run names. Name your own with --versions BASE,NEW."
    )


def _quickest(finding: Finding, result: Result) -> Finding:
    """A process's memory shows in any brief trial that has a start of its own."""
    pair = finding.base, finding.new
    for cell in (cell for cell in result.cells if (cell.base, cell.new) == pair):
        gate = cell.gates().get("rss_bytes") if cell.id in finding.proven else None
        if finding.metric == "long_rss_bytes" and gate and gate.verdict is finding.verdict:
            return msgspec.structs.replace(finding, lead=cell.id, metric="rss_bytes")
    return finding


def _provider_of(lead: CellResult, result: Result) -> str | None:
    if provider := lead.cell.get("provider"):
        return str(provider)
    uses = (use.usage for use in result.programs if lead.label.startswith(use.program))
    return next((usage.provider for usage in uses if usage), None)


def case_of(
    finding: Finding,
    subject: Subject,
    given: Mapping[str, Any],
    versions: Mapping[str, str],
    build: str | None,
) -> Case:
    """`given` has the user's settings, and `versions` the user's text for a version's name."""
    run, result = subject.run, subject.result
    header, finding = run.header, _quickest(finding, result)
    lead, own = lead_of(result, finding), {"exact": finding.metric in EXACT_METRICS}
    again = repetition_of(
        finding,
        header,
        result,
        (own if finding.metric else for_a_failure(finding, run)) | {**subject.settings, **given},
    )
    if flags := [f"{flag} {shlex.quote(value)}" for flag, value in again.withheld.items()]:
        raise UntrustedError(
            "it names commands or hosts, which fabdiff never takes from a run. If you trust them, "
            f"add them to the command; or give your own, such as --on local: {' '.join(flags)}"
        )
    base, new = header.side(finding.base), header.side(finding.new)
    (good, *_, bad), kept = versions_between([base, new])
    if role := lead.cell.get(MIXED_AXIS):
        kept = Kept("client" if role == CLIENT else "server", good)
    if good == bad or any(header.versions[name].version.is_raw for name in (good, bad)):
        raise UsageError("it is no difference between two versions of libfabric.")

    def load(name: str) -> Version:
        return _trusted(header.versions[name].version, versions.get(name), build)

    # A timeout that counts as given would be waited out in every hang.
    values = again.settings.given_values()
    values = {k: v for k, v in values.items() if k != "timeout" or k in header.config.given}
    axes = {axis: own for axis, own in again.settings.axes.items() if axis != MIXED_AXIS}
    pairs = (pair for pair in (result.survey.mixed if result.survey else ()) if pair.works is False)
    return Case(
        finding=finding,
        lead=lead,
        settings=Settings.of(values | {"axes": axes, "budget": None}),
        good=load(good),
        bad=load(bad),
        kept=kept and Kept(kept.role, kept.version, pinned=load(kept.version)),
        provider=_provider_of(lead, result),
        expects_hangs=header.method.rules.has_probes,
        could_talk=finding.aspect is not Aspect.MIXED
        and all(pair.provider != finding.provider for pair in pairs),
    )
