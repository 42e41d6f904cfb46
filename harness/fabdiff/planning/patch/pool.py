"""The cells among which a patch check chooses, on one provider and type of endpoint."""

from collections.abc import Iterable, Sequence

from fabdiff.model.catalogue import Value
from fabdiff.model.cells import Cell
from fabdiff.model.settings import Settings
from fabdiff.model.survey import Offer
from fabdiff.planning.survey.matrix import cells_of
from fabdiff.planning.survey.probes import (
    SPINNING,
    Probe,
    latency_workload,
    lowered,
    probes_for,
    rate_workload,
)
from fabdiff.planning.survey.uses import USE_BY_NAME

_KIB = 2**10
# shm and tcp leave their smallest protocol before the first of these, rxm stops sending eagerly
# at the second, and it has stopped sending in segments by the third.
_PROTOCOL_LIMITS = (_KIB, 16 * _KIB, 256 * _KIB)
_SMALL, _FEW_IN_FLIGHT = 64, 4


class Pool:
    def __init__(self, offers: Sequence[Offer], settings: Settings) -> None:
        """`offers` has the base's and the new version's."""
        self._offers, endpoint = offers, offers[0].endpoint
        self.name = f"{offers[0].provider} ({endpoint})"
        self._settings = settings.replace(exact=False, axes={})
        limits = {*_PROTOCOL_LIMITS, *(offer.inject_size for offer in offers)} - {0}
        sizes = sorted({_SMALL, *(limit + 1 for limit in limits)})
        rate, latency = rate_workload(endpoint), latency_workload(endpoint)
        # Each ladder has one workload, at a size past each limit.
        self.ladders = [
            self._cells(self._spinning(workload, size=size, **more) for size in sizes)
            for workload, more in (
                (rate, {}),
                ("stream", {}),
                ("write", {}),
                ("read", {}),
                ("unexpected", {"depth": _FEW_IN_FLIGHT}),
            )
        ]
        # These two are timed, if any are.
        self.plainest = self._cells(map(self._spinning, (rate, latency)))
        # These stand in where no line says which cells matter.
        self.usual = self.ladders[0] + self._cells(
            [
                self._spinning(latency),
                self._spinning("pingpong", inject="on"),
                self._spinning("write", size=4 * _KIB),
                self._spinning("read", size=64 * _KIB),
                self._spinning("unexpected"),
                self._spinning("atomic", size=8),
            ]
        )
        ladders = (cell for ladder in self.ladders for cell in ladder)
        of_a_survey = self._cells(probes_for(endpoint, offers))
        cells = {cell.id: cell for cell in (*ladders, *self.usual, *of_a_survey)}.values()
        self.searches = [cell for cell in cells if cell.is_search]
        self.countable = [cell for cell in cells if not cell.why_not_exact()]
        self.others = [cell for cell in cells if cell.why_not_exact() and not cell.is_search]

    @staticmethod
    def _spinning(workload: str, **values: Value) -> Probe:
        return Probe(workload, [SPINNING], values)

    def _cells(self, probes: Iterable[Probe]) -> list[Cell]:
        offer, use = self._offers[0], USE_BY_NAME["all"]
        return [
            cell
            for probe in probes
            for cell in cells_of(lowered(probe, self._offers), use, offer, self._settings)
            if cell.workload.only_endpoint in (None, offer.endpoint)
        ]
