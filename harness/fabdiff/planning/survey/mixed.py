"""The cells in which a survey tries the base against each other version, both ways."""

from collections.abc import Iterator, Mapping, Sequence

from fabdiff.model.cells import MIXED_AXIS, Cell
from fabdiff.model.settings import Settings
from fabdiff.model.survey import Offer
from fabdiff.model.sweeps import endpoint_kind
from fabdiff.model.trial import ROLES
from fabdiff.planning.survey.matrix import cells_of
from fabdiff.planning.survey.probes import SPINNING, Probe, lowered
from fabdiff.planning.survey.uses import USE_BY_NAME

# Tagged messages have headers of their own, and large ones a protocol of their own.
_UNTAGGED, _TAGGED = "pingpong", "tagged-pingpong"
_SIZES = (64, 2**20)


def _probes(offers: Sequence[Offer]) -> Iterator[Probe]:
    workloads = [_UNTAGGED] if all(offer.sends == "any" for offer in offers) else []
    if offers[0].endpoint == "rdm" or not workloads:
        workloads.append(_TAGGED)
    return (
        lowered(Probe(workload, [SPINNING], {"size": size, MIXED_AXIS: role}), offers)
        for role in ROLES
        for workload in workloads
        for size in _SIZES
    )


def mixed_cells(
    planned: Sequence[Cell], offers: Mapping[str, Sequence[Offer]], settings: Settings
) -> list[Cell]:
    """List cells for each planned provider and endpoint that the base and another version offer.

    `offers` has each version's, and the base's first.
    """
    use = USE_BY_NAME[settings.survey or "all"]
    cells: dict[str, Cell] = {}
    for kind in dict.fromkeys(map(endpoint_kind, planned)):
        of_base, *of_others = (
            [offer for offer in own if (offer.provider, offer.endpoint) == kind]
            for own in offers.values()
        )
        if of_base and any(of_others):
            found = [offer for own in (of_base, *of_others) for offer in own]
            for probe in _probes(found):
                cells |= {cell.id: cell for cell in cells_of(probe, use, found[0], settings)}
    known = {cell.id for cell in planned}
    return [cell for key, cell in cells.items() if key not in known]
