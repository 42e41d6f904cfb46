"""The metrics that workloads declare for themselves, as arithmetic on a trial's counts.

A formula is stored in the run, and so may be a stranger's. Python's parser reads it, but nothing
executes it: only the few kinds of node below are understood.
"""

import ast
import math
import operator
import re
import warnings
from contextlib import suppress

from fabdiff.analysis.counts import Read, TrialCounts
from fabdiff.base.errors import NeverMeasuredError, NotMeasuredError, UsageError, located
from fabdiff.model.metrics import Formula, Metric
from fabdiff.model.trial import Latency

_LONGEST = 500
_AXIS_PREFIX = "axis_"
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def _servers_latency(counts: TrialCounts) -> Latency:
    if counts.server.latency is None:
        raise NotMeasuredError("the server timed nothing")
    return counts.server.latency


# Any other name is an axis, after "axis_", or else one of the workload's counters.
TERMS: dict[str, Read] = {
    "messages": lambda c: c.messages,
    "sent": lambda c: c.sent,
    "sum_of_sent_squared": lambda c: sum(client.sent**2 for client in c.clients),
    "cpu_ns": lambda c: c.count("cpu", "total_ns"),
    "server_cpu_ns": lambda c: c.count("cpu", "total_ns", [c.server]),
    "syscalls": lambda c: sum(c.counts("syscalls").values()),
    "futex_calls": lambda c: c.syscalls_seen("futex"),
    "latency_p50_ns": lambda c: c.latency().p50_ns,
    "latency_p99_ns": lambda c: c.latency().p99_ns,
    "server_latency_p99_ns": lambda c: _servers_latency(c).p99_ns,
    "server_latency_max_ns": lambda c: _servers_latency(c).max_ns,
}


def _term(name: str) -> Read:
    if name.startswith(_AXIS_PREFIX):
        return lambda c: int(c.cell.values[name.removeprefix(_AXIS_PREFIX)])
    return TERMS.get(name) or (lambda c: c.counter(name))


def _compile(node: ast.expr) -> Read:
    match node:
        case ast.Constant(value=int() | float() as number):
            return lambda c: number
        case ast.Name(id=name):
            return _term(name)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            apply, first, second = _OPERATORS[type(op)], _compile(left), _compile(right)
            return lambda c: apply(first(c), second(c))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[left, right], keywords=[]):
            pick, first, second = min if name == "min" else max, _compile(left), _compile(right)
            return lambda c: pick(first(c), second(c))
        case ast.Call(func=ast.Name(id="per_message"), args=[argument], keywords=[]):
            total = _compile(argument)
            return lambda c: c.per_message(total(c))
        case ast.Call(func=ast.Name(id="per_second"), args=[argument], keywords=[]):
            total = _compile(argument)
            return lambda c: c.per_second(total(c))
    raise SyntaxError(ast.unparse(node))


def parse_formula(text: str) -> Read:
    if len(text) <= _LONGEST and re.fullmatch(r"[\w ().,*/+-]+", text, re.ASCII):
        with suppress(SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
            return _compile(ast.parse(text.strip(), mode="eval").body)
    raise UsageError(
        f"{text[:_LONGEST]!r} is not a formula. Use up to {_LONGEST} characters of names, numbers, "
        "+ - * /, min(a, b), max(a, b), per_message(a) and per_second(a)."
    )


def _value(read: Read, formula: Formula, counts: TrialCounts) -> float:
    try:
        value = float(read(counts))
    except ZeroDivisionError:
        raise NotMeasuredError(f"{formula.text} divides by zero") from None
    except NotMeasuredError as gap:
        raise type(gap)(formula.if_missing or str(gap), applies=gap.applies) from None
    if not 0 <= value < math.inf:
        raise NotMeasuredError(f"{formula.text} is negative or endless, and so has no ratio")
    return value


def reader_of_formulas(metric: Metric) -> Read:
    with located(f"metric {metric.name}"):
        by_workload = {one.workload: (parse_formula(one.text), one) for one in metric.formulas}
    others = f"only {' and '.join(by_workload)} measure{'s' * (len(by_workload) == 1)} this"

    def read(counts: TrialCounts) -> float:
        if not (found := by_workload.get(counts.cell.workload.name)):
            raise NeverMeasuredError(others, applies=False)
        return _value(*found, counts)

    return read
