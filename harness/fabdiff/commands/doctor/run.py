"""All of the doctor's checks, over the nodes of a testbed."""

from collections.abc import Iterator, Sequence

import msgspec

from fabdiff.commands.doctor import calibrate, node, providers
from fabdiff.commands.doctor.bundle import Bundle, make_bundle
from fabdiff.commands.doctor.result import Diagnosis, Finding
from fabdiff.commands.doctor.traffic import Traffic, check_trial
from fabdiff.drivers.driver import TestbedRequest
from fabdiff.drivers.native.driver import NativeTestbed, open_native
from fabdiff.model.providers import provider_of
from fabdiff.model.settings import Settings
from fabdiff.model.survey import Offer
from fabdiff.model.testbed import TestbedSpec
from fabdiff.model.trial import CLIENT
from fabdiff.model.version import Version
from fabdiff.nodes.launchers import find_launcher
from fabdiff.nodes.placement import Placement, needs_ip
from fabdiff.store.hints_file import Hints

# A provider that hangs must not use up the doctor's minute.
_TIMEOUT_SECONDS = 4.0


def _on_node(
    driven: NativeTestbed, placements: list[Placement], versions: Sequence[str], hints: Hints | None
) -> Iterator[Finding]:
    wanted = driven.testbed.spec.providers
    if hints is None:
        yield from node.check_node(
            placements,
            needs_rdma=any(provider_of(name).uses_verbs for name in wanted),
            needs_ip=needs_ip(driven.testbed.spec),
        )
        yield providers.check_papi(driven.deployment(placements[0].rank, versions[0]))
    for name in versions:
        deployment = driven.deployment(placements[0].rank, name)
        if hints is None:
            yield from providers.check_providers(placements[0], name, deployment, wanted)
        else:
            yield providers.check_hints(placements[0], name, deployment, hints)


def examine(
    driven: NativeTestbed, versions: Sequence[str], hints: Hints | None
) -> Iterator[Finding]:
    """Check every node. If `hints` are given, check only the hints."""
    for one in driven.testbed.nodes:
        placements = [
            placement for placement in driven.testbed.placements.values() if placement.node is one
        ]
        for finding in _on_node(driven, placements, versions, hints):
            yield msgspec.structs.replace(finding, node=one.name)


def _offers(driven: NativeTestbed, versions: Sequence[str]) -> list[tuple[str, Offer]]:
    """Pair each provider with the first version that has it. Those on a NIC come first."""
    wanted = driven.testbed.spec.providers
    found: dict[str, tuple[str, Offer]] = {}
    for name in versions:
        listed = providers.providers_of(driven.deployment(CLIENT, name))
        asked = [one for one in wanted or listed if one not in found]
        for offer in driven.offers(name, asked):
            if not offer.answered_by:
                found.setdefault(offer.provider, (name, offer))
        # Where a provider that matters offers nothing, its trial says why.
        for provider in asked:
            if provider in listed and (wanted or provider_of(provider).drives_a_nic):
                found.setdefault(provider, (name, Offer(provider, "rdm")))
    order = sorted(
        map(provider_of, found),
        key=lambda known: (not known.drives_a_nic, not known.is_plain_verbs, known.is_layered),
    )
    return [found[provider.name] for provider in order]


def _try_providers(traffic: Traffic, versions: Sequence[str]) -> Iterator[Finding]:
    """Run each provider, and calibrate with the first that drives a NIC well."""
    is_due = calibrate.is_possible(traffic.driven.testbed)
    for version, offer in _offers(traffic.driven, versions):
        yield from (findings := list(check_trial(traffic, version, offer)))
        has_run = traffic.trials[-1].status == "ok" and all(finding.ok for finding in findings)
        if is_due and has_run and provider_of(offer.provider).drives_a_nic:
            is_due = False
            yield from calibrate.calibrate(traffic, version, offer)


def _calibrate(traffic: Traffic, version: str) -> Iterator[Finding]:
    offers = [offer for _, offer in _offers(traffic.driven, [version])]
    named = traffic.driven.testbed.spec.providers
    fitting = (offer for offer in offers if named or provider_of(offer.provider).drives_a_nic)
    # With no such offer, the trial itself says why the provider cannot run.
    absent = Offer(named[0] if named else "verbs", "msg")
    return calibrate.calibrate(traffic, version, next(fitting, absent))


def run_doctor(
    settings: Settings,
    versions: Sequence[Version],
    hints: Hints | None,
    *,
    calibrating: bool,
    bundling: bool = False,
) -> tuple[Diagnosis, Bundle | None]:
    if "timeout" not in settings.given:
        settings = settings.replace(timeout=_TIMEOUT_SECONDS)
    names = [version.name for version in versions]
    spec = TestbedSpec.of(settings)
    request = TestbedRequest(find_launcher(spec), spec, versions)
    with open_native(request) as ((driven,), _):
        traffic = Traffic(driven, settings)
        findings = list(
            _calibrate(traffic, names[0]) if calibrating else examine(driven, names, hints)
        )
        if not (calibrating or hints):
            ends = " and ".join(one.name for one in driven.testbed.nodes)
            findings += [
                msgspec.structs.replace(f, node=ends) for f in _try_providers(traffic, names)
            ]
        bundle = (
            make_bundle(driven, settings, versions, findings, traffic.trials) if bundling else None
        )
        return Diagnosis(findings=findings), bundle
