"""A shrunk scenario as C statements, from the listing of bench/workloads/scenario/listing.c.

It may leave details out. That does no harm, since a reproducer is run before it is offered.
"""

import re

from fabdiff.analysis.scenario_result import Program
from fabdiff.base.errors import FabdiffError

_CAPS = ("FI_MSG", "FI_TAGGED", "FI_RMA", "FI_DIRECTED_RECV", "FI_SOURCE", "FI_MULTI_RECV")
_HINTS = {
    "manual progress": "domain_attr->data_progress = FI_PROGRESS_MANUAL",
    "FI_ORDER_SAS": "tx_attr->msg_order = h->rx_attr->msg_order = FI_ORDER_SAS",
    "bytes of CQ data": "domain_attr->cq_data_size = 4",
    "queues of 1024": "tx_attr->size = h->rx_attr->size = 1024",
}
_OPTION = "fi_{}opt({}, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){{20000}}, {})"
_SIZE_OF_THE_OPTION = {"set": "sizeof(size_t)", "get": "&(size_t){sizeof(size_t)}"}
_TRANSFER = re.compile(
    r"rank (?P<rank>[0-3]): fi_(?P<tagged>t?)(?P<verb>send|inject_write|inject|recv|write|read)"
    r"(?P<form>\w*) of (?P<size>[0-9]{1,7}) B(?: in [0-9] iovs)?"
    r"(?: (?:to|from) rank (?P<peer>[0-3]))?(?P<rest>.*)"
)
_ACTION = re.compile(r"(?:rank ([0-3])|every rank): (.*)")
# A program's trial passes only if libfabric carried a message.
_PROOF = (
    "rank 0: fi_recv of 1 B",
    "rank 1: fi_send of 1 B to rank 0",
)
_MOST_BYTES = 2**28
_CYCLES = 50


def _option(verb: str, fid: str) -> str:
    return _OPTION.format(verb, fid, _SIZE_OF_THE_OPTION[verb])


class Script:
    def __init__(self, program: Program, *, is_rdm: bool) -> None:
        self._setup, self._is_rdm = program.setup, is_rdm
        self._ranks = int(found[1]) if (found := re.match(r"([2-4]) ranks", program.setup)) else 2
        if not is_rdm and self._ranks > 2:
            raise FabdiffError("no plain program is known for several connections")
        calls = [*program.calls, *([] if any(map(_TRANSFER.fullmatch, program.calls)) else _PROOF)]
        transfers = [found for call in calls if (found := _TRANSFER.fullmatch(call))]
        self._largest = self._end = max((int(one["size"]) for one in transfers), default=0) + 1
        self._sizes_sent = [int(one["size"]) for one in transfers if one["verb"] != "recv"]
        self._inserted: set[str] = set()
        self._checks: list[str] = []
        self._has_lingered = False
        self.calls: list[str] = []
        for call in calls:
            self._add(call)
        self._settle()

    def definitions(self) -> dict[str, object]:
        early = [
            _option(verb, "fid")
            for verb, words in (("set", "FI_MULTI_RECV"), ("get", "fi_getopt"))
            if words in self._setup
        ]
        if self._end > _MOST_BYTES:
            raise FabdiffError("its buffers would be too large")
        return {
            "RANKS": self._ranks,
            "CAPS": f"({' | '.join(cap for cap in _CAPS if cap in self._setup)})",
            "LARGEST": self._largest,
            "BUFFER_BYTES": self._end,
            "INSERTS_LATE": int("first use" in self._setup),
            "BEFORE_ENABLE": "; ".join(early) or None,
        }

    def hints(self) -> list[str]:
        own = (hint for words, hint in _HINTS.items() if words in self._setup)
        return ["domain_attr->resource_mgmt = FI_RM_ENABLED", *own]

    def _on(self, rank: str | None, times: int, statement: str) -> None:
        self.calls.append(f"ON({rank or 'rank'}, {times}) {statement};")

    def _linger(self) -> None:
        self.calls += [] if self._has_lingered else ["linger();"]
        self._has_lingered = True

    def _settle(self) -> None:
        self.calls += ["settle();", *self._checks]
        self._checks, self._has_lingered = [], False

    def _room(self, rank: str, size: int, times: int, *, is_checked: bool) -> str:
        """Set a part of the buffer aside for each of some operations."""
        place, self._end = f"buffer + {self._end} + i * {size}", self._end + size * times
        if is_checked:
            self._checks.append(f"ON({rank}, {times}) expect({place}, {size});")
        return place

    def _transfer(self, call: re.Match[str]) -> None:
        rank, verb, size, tagged = call["rank"], call["verb"], int(call["size"]), call["tagged"]
        times = int(found[1]) if (found := re.search(r"([0-9]{1,4}) times", call["rest"])) else 1
        peer = f"peer({call['peer']})" if call["peer"] else "FI_ADDR_UNSPEC"
        tag, data = ("1, " if tagged else ""), ("7, " if call["form"] == "data" else "")
        suffix, remote = "data" if data else "", f"ranks[{call['peer']}]"
        target = f"{peer}, {remote}.address{{}}, {remote}.key, CONTEXT"
        if call["rest"].endswith(", late"):
            self._linger()
        if verb == "recv":
            is_exact = set(self._sizes_sent) == {size}
            place = self._room(rank, size, times, is_checked=is_exact)
            posted = (
                f"fi_{tagged}recv(ep, {place}, {size}, desc, {peer}, {tag and '1, 0, '}CONTEXT)"
            )
        elif verb == "read":
            place = self._room(rank, size, times, is_checked=True)
            posted = f"fi_read(ep, {place}, {size}, desc, {target.format('')})"
        elif verb.endswith("write"):
            offset = self._room(rank, size, times, is_checked=False).removeprefix("buffer")
            posted = f"fi_write(ep, buffer, {size}, desc, {target.format(offset)})"
        elif verb == "inject":
            posted = f"fi_{tagged}inject{suffix}(ep, buffer, {size}, {data}{peer}{tag and ', 1'})"
            self._on(rank, times, f"{{ POST({posted}); pending--; }}")
            return
        else:
            posted = (
                f"fi_{tagged}send{suffix}(ep, buffer, {size}, desc, {data}{peer}, {tag}CONTEXT)"
            )
        self._on(rank, times, f"POST({posted})")

    def _address(self, rank: str | None, words: str) -> None:
        remove = "CHECK(fi_av_remove(av, &addresses[{0}], 1, 0)), addresses[{0}] = FI_ADDR_NOTAVAIL"
        if other := re.fullmatch(r"fi_av_remove, fi_av_insert of rank ([0-3])", words):
            self._on(rank, 1, f"peer({other[1]}), {remove.format(other[1])}, peer({other[1]})")
        elif rank is None:
            self._on(None, _CYCLES, f"peer(rank), {remove.format('rank')}")
        else:
            self._linger()
            self._on(rank, 1, remove.format("rank") if rank in self._inserted else "peer(rank)")
            self._inserted ^= {rank}

    def _add(self, call: str) -> None:
        transfer = _TRANSFER.fullmatch(call)
        if transfer and (transfer["peer"] or transfer["verb"] == "recv"):
            self._transfer(transfer)
            return
        rank, words = found.groups() if (found := _ACTION.fullmatch(call)) else (None, "")
        if words.startswith("waits until"):
            self._settle()
        elif words.startswith("fi_av_") and self._is_rdm:
            self._address(rank, words)
        elif words.startswith("fi_getopt"):
            self._linger()
            self._on(rank, 1, ", ".join(_option(verb, "&ep->fid") for verb in ("get", "set")))
        elif words.startswith("fi_mr_reg"):
            region = "CHECK(fi_mr_reg(domain, buffer, 1, ACCESS, 0, 2, 0, &region, NULL))"
            body = f"{{ struct fid_mr *region; {region}; CHECK(fi_close(&region->fid)); }}"
            self._on(rank, 1 if rank else _CYCLES, body)
        else:
            raise FabdiffError("its scenario has a call for which no plain program is known")
