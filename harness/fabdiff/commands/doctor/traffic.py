"""One real trial on each provider, with its figures checked against the link and the counters."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from fabdiff.analysis.counts import TrialCounts
from fabdiff.analysis.route_notes import is_on
from fabdiff.base.units import format_number
from fabdiff.commands.doctor.result import Finding
from fabdiff.drivers.driver import Job, Times
from fabdiff.drivers.native.driver import NativeTestbed
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import Side
from fabdiff.model.hosts import Nic
from fabdiff.model.settings import TrialSettings
from fabdiff.model.survey import Offer
from fabdiff.model.trial import CLIENT, ROLES, Trial

# A stream of large messages is limited by the link, and not by libfabric.
_SIZE, _WINDOW, _SECONDS = 2**18, 16, 0.1
_LEAST_LINK_SHARE, _MOST_LINK_SHARE = 0.3, 1.05
# A port's counter also sees the packets' headers, and the millisecond before the window.
_LEAST_COUNTED, _MOST_COUNTED = 0.9, 1.5
_BYTES_PER_PORT_COUNT = 4


@dataclass
class Traffic:
    """Runs single trials, and keeps them for the bundle."""

    driven: NativeTestbed
    settings: TrialSettings
    trials: list[Trial] = field(default_factory=list)

    def run(self, cell: Cell, version: str, seconds: float) -> Trial:
        settings = self.settings
        window = settings.duration or seconds * self.driven.testbed.launcher.slowness
        job = Job(
            cell, Side(version, version, version), "timing", 0, Times(window, settings.warmup)
        )
        with closing(self.driven.run([job])) as all_finished:
            self.trials += [finished.trial for finished in all_finished]
        return self.trials[-1]

    def counts_of(self, cell: Cell, trial: Trial) -> TrialCounts | None:
        if trial.status != "ok" or not trial.client or not trial.server:
            return None
        return TrialCounts(cell, [trial.client, trial.server], self.driven.hosts())


def large_stream(offer: Offer) -> Cell:
    workload = "tagged" if offer.sends == "tagged" else "stream"
    place = {"provider": offer.provider, "endpoint": offer.endpoint, "workload": workload}
    return Cell({**place, "wait": "yield", "size": _SIZE, "window": _WINDOW})


def _limit_in_gigabits(nics: Sequence[Nic]) -> float | None:
    """Give the slowest of the ports and their PCIe links. A software device has no real rate."""
    cards = [nic.card for nic in nics if nic.card]
    buses = [8e-9 * card.link.bytes_per_second for card in cards if card.link]
    ports = [nic.gigabits for nic in nics if nic.gigabits]
    return min([*ports, *buses]) if ports and len(cards) == len(nics) else None


def against_the_link(check: str, gigabits: float, nics: Sequence[Nic]) -> Iterator[Finding]:
    if not (limit := _limit_in_gigabits(nics)):
        return
    share = gigabits / limit
    text = f"that is {share:.0%} of the {limit:.3g} Gbit/s that the ports and their slots allow"
    if share > _MOST_LINK_SHARE:
        yield Finding(check, False, text, "the traffic took another path; name it with --device")
    elif share < _LEAST_LINK_SHARE:
        fix = "check the MTU, the switch and other traffic, and compare with ib_send_bw"
        yield Finding(check, False, text, fix)
    else:
        yield Finding(check, True, text)


def against_the_port(check: str, counts: TrialCounts) -> Iterator[Finding]:
    meter = counts.client.meters.get("sysfs")
    sent = (meter.counts or {}).get("port:port_xmit_data") if meter else None
    if sent is None or counts.server.bytes <= 0:
        return
    share = _BYTES_PER_PORT_COUNT * sent / counts.server.bytes
    text = f"the client's port counted {share:.0%} of the payload"
    if share < _LEAST_COUNTED:
        yield Finding(check, False, text, "the traffic took another path; name it with --device")
    elif share > _MOST_COUNTED:
        yield Finding(check, False, text, "stop other traffic on that port, or look for resends")
    else:
        yield Finding(check, True, text)


def check_trial(traffic: Traffic, version: str, offer: Offer) -> Iterator[Finding]:
    cell, testbed = large_stream(offer), traffic.driven.testbed
    check, trial = f"{offer.provider} on {version}", traffic.run(cell, version, _SECONDS)
    if not (counts := traffic.counts_of(cell, trial)):
        is_wanted = offer.provider in testbed.spec.providers
        if trial.status == "unsupported" and not is_wanted:
            yield Finding(check, True, f"it cannot run here: {trial.reason}")
        else:
            fix = (
                "add the version again with --env FI_LOG_LEVEL=warn, and read a comparison's output"
            )
            yield Finding(check, False, f"a trial did not run: {trial.reason}", fix)
        return
    gigabits = 8e-9 * _SIZE * counts.message_rate()
    domain = str(counts.client.info.get("domain"))
    emulated = " (emulated)" * testbed.launcher.emulated
    yield Finding(
        check,
        True,
        f"a stream ran at {format_number(gigabits)} Gbit/s{emulated} on domain {domain}",
    )
    nics = [nic for role in ROLES if (nic := counts.nic(role))]
    own = counts.nic(CLIENT)
    # On one machine, a NIC turns traffic round without its link.
    if not cell.uses_nic or not own or testbed.is_one_machine(ROLES):
        return
    if cell.uses_verbs and not is_on(own, domain):
        text = f"the counters and the pinning are those of {own.device}"
        yield Finding(check, False, text, f"give --device {domain}, or --address for {own.device}")
    yield from against_the_link(check, gigabits, nics)
    yield from against_the_port(check, counts)
