"""What a figure's name and unit say: which way is better, and how it converts."""

import functools
import re
from typing import NamedTuple

import msgspec

from fabdiff.model.metrics import Metric, may_be_printed, printed_metric
from fabdiff.model.outputs.reading import Figure, Printed, is_number

_MICROSECONDS = {
    name: factor
    for names, factor in (
        ("ns nsec nsecs nanos nanosecond nanoseconds", 1e-3),
        ("us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec usecs micros", 1),
        ("microsecond microseconds", 1),
        ("ms msec msecs millis millisecond milliseconds", 1e3),
        ("s sec secs second seconds", 1e6),
    )
    for name in names.split()
}
_AMOUNT = re.compile(
    r"(?P<prefix>[kmgt]?)(?P<binary>i?) ?"
    r"(?:(?P<data>b|bytes?|bits?)|ops?|msgs?|messages|pkts?|packets|xfers|req(?:uests)?|items|p)",
    re.IGNORECASE,
)
_THINGS = re.compile(r"\w{2,}[^s]s|it|iter|img|tok|evt|txn?", re.IGNORECASE)
# These units hold their "per second" without a stroke.
_RATES = re.compile(r"(?P<amount>[kmgt]?i?(?:b|p))ps|[kmg]?(?:iops|flops|fps|qps|tps|rps)", re.I)

_MORE = "bandwidth|bw|throughput|goodput|(msg|message|bit|frame|packet)_?rate"
_LESS = "latency|latencies|lat|rtt|jitter|elapsed"
_TROUBLE = "errors?|failures?|drops?|dropped|lost|retries|retransmits?|misses|stalls|timeouts"
# More of these in a second may be more work done, or more waste.
_COSTS = (
    "syscalls|interrupts|irqs|wakeups|switches|allocs|allocations|mallocs|faults|polls|cycles"
    "|naks?|rnr|gc"
)
# With one of these, a time or a rate may be a setting, a date, a spread, or no cost at all.
_DOUBT = (
    "timeout|interval|period|limit|target|offered|requested|expected|deadline|budget|warmup|link"
    "|timestamp|ts|epoch|unix|date|uptime|idle|sleep|saved|remaining|config|context|settings"
    "|params|parameters|options|resolution|accuracy|loss|cost|overhead|improvement|reduction|gain"
    "|hidden|count|samples|n|id|code|without|free|between|inverse|percent|pct"
    "|stddev|stdev|std|dev|sd|cv|variance|iqr"
)
_MOMENTS = "start|started|end|at|now"


class Unit(NamedTuple):
    symbol: str
    base: str  # units of one base convert into each other
    factor: float = 1  # how many of the base it is
    more_is_better: bool | None = None


def _amount(text: str) -> tuple[str, float]:
    if not (found := _AMOUNT.fullmatch(text)):
        return text, 1
    prefix, data = found["prefix"].lower(), found["data"] or ""
    factor = (1024 if found["binary"] else 1000) ** (" kmgt".index(prefix or " "))
    # A name in lower case, such as mb_per_s, means bytes.
    is_bits = data.lower().startswith("bit") or (data == "b" and not text.islower())
    return "bytes" if data else "1", factor / 8 if is_bits else factor


@functools.lru_cache(1024)
def unit_of(text: str) -> Unit:
    symbol = re.sub(r"[^\w/%. -]", "", text).strip()[:32]
    above, _, below = (part.strip() for part in re.sub(r"\bper\b", "/", symbol).partition("/"))
    if (time := _MICROSECONDS.get(above.lower())) and below.lower() not in _MICROSECONDS:
        return Unit(symbol, "µs", time, more_is_better=False)
    if rate := _RATES.fullmatch(symbol):
        above, below = rate["amount"] or "", "s"
        if not above:
            return Unit(symbol, symbol.lower(), more_is_better=True)
        above += "it" if above.endswith("b") else ""
    base, factor = _amount(above)
    if (per := _MICROSECONDS.get(below.lower())) and not time:
        return Unit(symbol, f"{base}/s", factor * 1e6 / per, more_is_better=True)
    return Unit(symbol, base, factor) if base == "bytes" and not below else Unit(symbol, symbol)


def words_of(name: str) -> list[str]:
    """Split a name, in snake case or camel case, and keep units such as MiB whole."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name))


def has_word(name: str, words: str) -> bool:
    return bool(re.search(rf"(?:^|_)(?:{words})(?:_|$)", "_".join(words_of(name)).lower()))


@functools.lru_cache(1024)
def unit_in(name: str) -> tuple[str, Unit | None]:
    """Split a name into the rest of it, and the time or rate that it names as its unit."""
    words = words_of(name)
    for index, word in reversed(list(enumerate(words))):
        before = words[index - 1] if index else ""
        first, text = index, word
        if word.lower() in _MICROSECONDS and before.lower() == "per":
            first = max(0, index - 2)
            text = f"{words[first]}/{word}"
        elif word.lower() in ("s", "sec") and _AMOUNT.fullmatch(before):
            first, text = index - 1, f"{before}/s"
        elif word.lower() in ("s", "sec") and _THINGS.fullmatch(before):
            continue  # rows_s may be rows a second.
        elif re.fullmatch("[kmg]bits?", word.lower()):
            text = f"{word}/s"
        if (unit := unit_of(text)).more_is_better is not None:
            return "_".join(words[:first] + words[index + 1 :]), unit
    return name, None


@functools.lru_cache(1024)
def is_count(name: str) -> bool:
    return has_word(name, f"{_TROUBLE}|{_COSTS}")


@functools.lru_cache(1024)
def direction_of(name: str, unit: str = "") -> bool | None:
    """Say whether more is better, or return None if the name and the unit leave any doubt."""
    units = (unit_of(unit), unit_in(name)[1])
    said = {one.more_is_better for one in units if one and one.more_is_better is not None}
    if has_word(name, _DOUBT) or has_word(name, _COSTS if True in said else _MOMENTS):
        return None
    if has_word(name, _TROUBLE):
        return None if has_word(name, _MORE) else False
    said |= {is_more for is_more, words in ((True, _MORE), (False, _LESS)) if has_word(name, words)}
    return said.pop() if len(said) == 1 else None


def metric_name(text: str) -> str:
    text = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]", "u", text)
    text = re.sub(r"/(?=(?:[num]?s|[num]?sec|second)\b)", " per ", text)
    return re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")[:60]


def judged(name: str, number: Printed, *, more_is_better: bool) -> dict[Metric, Figure]:
    """Make a figure of a number, if it can be one.

    It is converted to the unit in its name, or else to its own unit's base, so that it compares
    with a figure that was printed in another.
    """
    if not is_number(number.text):
        return {}
    own, named = unit_of(number.unit), unit_in(name)[1]
    if named and (not own.symbol or own.base == named.base):
        symbol, factor = named.symbol, own.factor / named.factor if own.symbol else 1
    else:
        symbol, factor = own.base, own.factor
    figure = Figure.printed(number.text, factor)
    if is_count(name) and number.text.isdigit():
        figure = Figure(figure.value)
    if not may_be_printed(name, more_is_better=more_is_better):
        name = f"own_{name}"
    metric = printed_metric(name, symbol, more_is_better=more_is_better)
    if named and symbol != named.symbol:
        metric = msgspec.structs.replace(metric, unit=symbol)
    return {metric: figure}
