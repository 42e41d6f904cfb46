"""Which functions a change is put down to, for profiles with chosen costs."""

import pytest

from fabdiff.analysis.profiles.costs import Comparison, Costs
from fabdiff.analysis.profiles.functions import compare_functions
from fabdiff.model.profile import Function

BASE = {"send": 100, "send copy": 200, "send lookup": 50, "cq_read": 300, "cq_read match": 350}


def costs_of(stacks, unit="instructions/message", cq_reads=1):
    """Each key names a stack's functions, the outermost first."""
    by_stack = {
        tuple(Function(name, "libfabric.so", "library") for name in stack.split()): cost
        for stack, cost in stacks.items()
        if cost
    }
    return Costs(by_stack, unit, 0.001, cq_reads, None, lacks_kernel=False, cpu_ns=None)


def findings(base, new):
    return {
        row.name: row.new - row.base
        for row in compare_functions(Comparison(base, new))
        if row.changed
    }


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"send copy": 0, "send copy_iov": 200}, id="renamed"),
        pytest.param({"send copy": 0, "send": 296}, id="inlined"),
        pytest.param({"send copy": 90, "send copy copy_rest": 114}, id="split"),
        pytest.param({"send lookup": 0, "send copy lookup": 50}, id="called from elsewhere"),
    ],
)
def test_code_that_only_moved_is_no_finding_and_hides_none(changes):
    assert findings([costs_of(BASE)], [costs_of(BASE | changes)]) == {}
    slower = BASE | changes | {"cq_read match": 380}
    assert findings([costs_of(BASE)], [costs_of(slower)]) == {"match": 30}


def test_a_provider_whose_prefix_changed_is_compared_function_by_function():
    old = {"tcpx_send": 100, "tcpx_send tcpx_queue": 200, "tcpx_progress": 300}
    new = {"xnet_send": 100, "xnet_send xnet_queue": 260, "xnet_progress": 300}
    assert findings([costs_of(old)], [costs_of(new)]) == {"xnet_queue": 60}


def test_polling_that_only_waits_for_a_slower_sender_is_no_finding():
    slower = BASE | {"send copy": 850, "cq_read": 600, "cq_read match": 700}
    base, new = costs_of(BASE, "ns/message"), costs_of(slower, "ns/message", cq_reads=2)
    assert findings([base] * 3, [new] * 3) == {"copy": 650}


def test_a_sampled_change_that_the_runs_do_not_agree_on_is_no_finding():
    quick, slow = (costs_of(BASE | {"send copy": ns}, "ns/message") for ns in (200, 500))
    assert findings([quick] * 3, [slow, slow, quick]) == {}
