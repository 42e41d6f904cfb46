"""A survey's cells, from what the versions offer and what the user narrowed them to."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from fabdiff.base.errors import UsageError
from fabdiff.model.catalogue import AXES, WAITS, WORKLOADS, Value
from fabdiff.model.cells import MAX_CELLS, Cell
from fabdiff.model.providers import PROVIDERS, provider_of
from fabdiff.model.settings import Settings
from fabdiff.model.survey import Offer
from fabdiff.planning.survey.probes import SLEEPING, SPINNING, Probe, latency_workload, probes_for
from fabdiff.planning.survey.uses import USE_BY_NAME, Use

_PROVIDERS = [provider.name for provider in PROVIDERS if provider.in_surveys]
# These axes choose among the probes. A value for any other replaces the probes' own.
_FILTERS = ("provider", "endpoint", "workload")
_BYTES_IN_FLIGHT = 2**21
_MOST_RANKS = 8


def wanted_providers(settings: Settings) -> list[str]:
    return [str(provider) for provider in settings.axes.get("provider", _PROVIDERS)]


def most_ranks(settings: Settings) -> int:
    """Bound the ranks of a trial, which must be known before the nodes are asked for."""
    workloads = settings.axes.get("workload") or USE_BY_NAME[settings.survey or "all"].workloads
    if not any("ranks" in WORKLOADS[str(name)].uses for name in workloads):
        return 2
    return max(map(int, settings.axes.get("ranks", [_MOST_RANKS])))


def window_for(size: int) -> int:
    """Keep few large messages in flight, since every turn must wait for them all."""
    return max(2, min(int(AXES["window"].default), _BYTES_IN_FLIGHT // max(1, size)))


def _waits(probe: Probe, use: Use, offer: Offer) -> list[str]:
    # Ranks that outnumber the cores would spin away whole time slices.
    spinning = "yield" if "ranks" in WORKLOADS[probe.workload].uses else "spin"
    sleeping = offer.sleeping_waits[0] if offer.sleeping_waits else spinning
    ways = [way for way in probe.ways if way in use.ways] or use.ways
    # Such a provider takes no turns while its rank sleeps, so most of those wait for spare time.
    if provider_of(offer.provider).has_threads and not probe.is_basic and SPINNING in ways:
        ways = [SPINNING]
    return [sleeping if way == SLEEPING else spinning for way in ways]


def _fitted(given: Mapping[str, Value], offer: Offer) -> dict[str, Value]:
    """Give the values that follow from a cell's others.

    A rank that spins needs no thread of its provider's, and the two would take one core by turns.
    """
    needs_no_thread = (
        provider_of(offer.provider).has_threads and not WAITS[str(given["wait"])].sleeps
    )
    window = window_for(int(given.get("size", 0)))
    return {"window": window} | ({"progress": "manual"} if needs_no_thread else {})


def cells_of(probe: Probe, use: Use, offer: Offer, settings: Settings) -> Iterator[Cell]:
    place = {"workload": probe.workload, "provider": offer.provider, "endpoint": offer.endpoint}
    axes: dict[str, Sequence[Value]] = {"wait": _waits(probe, use, offer)}
    axes |= {name: [value] for name, value in (probe.values | place).items()}
    axes |= {name: values for name, values in settings.axes.items() if name not in _FILTERS}
    for values in itertools.product(*axes.values()):
        given = dict(zip(axes, values, strict=True))
        cell = Cell(_fitted(given, offer) | given)
        is_excluded = any(cell.matches(exclude) for exclude in settings.exclude)
        if not is_excluded and not (settings.exact and cell.why_not_exact()):
            yield cell


def _probes(
    endpoint: str, offers: Sequence[Offer], settings: Settings, *, only_basic: bool
) -> list[Probe]:
    named = settings.axes.get("workload")
    wanted = named or USE_BY_NAME[settings.survey or "all"].workloads
    probes = [probe for probe in probes_for(endpoint, offers) if probe.workload in wanted]
    if len(offers) < 2:  # One cell shows that the provider is lost.
        return [Probe(latency_workload(endpoint), probes[0].ways[:1], {})] if probes else []
    return [probe for probe in probes if probe.is_basic or named or not only_basic]


def _is_another_providers(offers: Sequence[Offer], settings: Settings) -> bool:
    """Say whether every version answers with one layered provider, which has cells of its own."""
    names = {offer.answered_by for offer in offers}
    return len(names) == 1 and names <= set(wanted_providers(settings))


def _of_provider(
    provider: str, offers: Mapping[str, Sequence[Offer]], settings: Settings
) -> list[Cell]:
    """List the basic cells and each workload's first, and then those that a short run can spare."""
    first: list[Cell] = []
    later: list[Cell] = []
    use, only_basic = USE_BY_NAME[settings.survey or "all"], False
    of_base = next(iter(offers.values()))
    for endpoint in map(str, settings.axes.get("endpoint", use.endpoints)):
        found = [
            offer
            for of_version in offers.values()
            for offer in of_version
            if (offer.provider, offer.endpoint) == (provider, endpoint)
        ]
        if _is_another_providers(found, settings):
            continue
        # What only one later version has can be compared with nothing.
        if found[1:] or (found and found[0] in of_base):
            offer = next((one for one in found if one.sleeping_waits), found[0])
            for probe in _probes(endpoint, found, settings, only_basic=only_basic):
                for cell in cells_of(probe, use, offer, settings):
                    is_new = all(one.workload != cell.workload for one in first)
                    (first if probe.is_basic or is_new else later).append(cell)
            only_basic = len(found) > 1
    # An exact survey has no budget that would cut it short.
    return first if settings.exact and "workload" not in settings.axes else first + later


def _named_but_left_out(offers: Mapping[str, Sequence[Offer]], settings: Settings) -> list[str]:
    """List the providers that the user named, and that nothing would measure."""

    def is_measured(provider: str) -> bool:
        alone = settings.replace(axes=settings.axes | {"provider": [provider]}, exclude=[])
        return bool(_of_provider(provider, offers, alone))

    return [str(name) for name in settings.axes.get("provider", ()) if not is_measured(str(name))]


def survey_cells(offers: Mapping[str, Sequence[Offer]], settings: Settings) -> list[Cell]:
    """List the cells, with the providers in turn, so that a short budget slights none of them.

    `offers` has each version's, and the base's first.
    """
    providers = wanted_providers(settings)
    rows = itertools.zip_longest(*(_of_provider(one, offers, settings) for one in providers))
    cells: dict[str, Cell] = {}
    for cell in filter(None, itertools.chain.from_iterable(rows)):
        cells.setdefault(cell.id, cell)
        if len(cells) > MAX_CELLS:
            raise UsageError(f"the survey has over {MAX_CELLS:,} cells. List fewer values.")
    base, of_base = next(iter(offers.items()))
    lacking = _named_but_left_out(offers, settings)
    if cells and not lacking:
        return list(cells.values())
    if not of_base:
        raise UsageError(
            f"{base} offers none of {', '.join(providers)} on these nodes. "
            "`fabdiff doctor` lists what it has; name one of those with --provider."
        )
    has = ", ".join(f"{offer.provider} ({offer.endpoint})" for offer in of_base)
    if cells:
        raise UsageError(
            f"no cell of {lacking[0]} fits these options, and {base} offers {has} on these nodes. "
            f"Leave {lacking[0]} out, or narrow the survey less."
        )
    raise UsageError(
        f"no cell fits these options, and {base} offers {has}. Narrow the survey less."
    )
