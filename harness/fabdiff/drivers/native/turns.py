"""One round of trials that take turns. The hand-over itself is bench/core/turn_order.c's."""

import secrets
from collections.abc import Iterator, Sequence

from fabdiff.drivers.driver import Finished
from fabdiff.drivers.native.trial import LoadedTrial, end_processes
from fabdiff.model.trial import LATE_SHARE, TROUBLE, Late, Trial, Turns
from fabdiff.nodes.agent import wait_until
from fabdiff.nodes.testbed import Testbed
from fabdiff.stats.cycles import typical_turns

# Threads that take this share of a core while their version waits would tax the other versions.
_MOST_WORK_WHILE_WAITING = 0.01
# Less CPU time than this is a provider's thread settling down.
_NEGLIGIBLE_NS = 300_000


def run_round(testbed: Testbed, trials: Sequence[LoadedTrial], seed: int) -> list[Finished | None]:
    """Run the trials in turns. One that another's failure cut short gives None."""
    finished: dict[LoadedTrial, Finished] = {}
    slots: dict[LoadedTrial, str] = {}
    # They connect one at a time, since connecting is timed too.
    for trial in trials:
        if slot := trial.get_ready_for_turns():
            slots[trial] = slot
        else:
            finished[trial] = trial.finish()
    line = " ".join([secrets.token_hex(16), str(seed), *slots.values()])
    for trial in slots:
        trial.tell_client(line)

    def has_failure() -> bool:
        return any(trial.has_failed() for trial in slots)

    # With its hand-overs, a trial takes up to three times as long as its timed turns.
    limit = sum(trial.limit + 2 * trial.job.times.window for trial in slots)
    wait_until(testbed.nodes, lambda: has_failure() or all(t.is_done() for t in slots), limit)
    waiting = [t for t in slots if has_failure() and not t.has_failed() and not t.is_done()]
    finished |= {trial: trial.finish() for trial in slots if trial not in waiting}
    end_processes(testbed, [process for trial in waiting for process in trial.processes])
    _keep_typical_turns([one.trial for one in finished.values() if one.trial.status == "ok"])
    return [finished.get(trial) for trial in trials]


def _typical_totals(logs: Sequence[Turns], first: int = 0) -> Iterator[tuple[int, int, int]]:
    """Give each log's window, CPU time and latency, if every turn were typical from `first` on."""
    rows = [[[max(1, n) for n in turn] for turn in log.each[first:]] for log in logs]
    times = typical_turns([[ns / messages for messages, ns, _, _ in own] for own in rows])
    cpus = typical_turns([[cpu_ns / messages for messages, _, cpu_ns, _ in own] for own in rows])
    medians = typical_turns([[p50_ps for *_, p50_ps in own] for own in rows])
    for log, time, cpu, p50_ps in zip(logs, times, cpus, medians, strict=True):
        messages = sum(max(1, turn[0]) for turn in log.each)
        has_latency = all(turn[-1] for turn in log.each)
        yield round(messages * time), round(messages * cpu), round(p50_ps) if has_latency else 0


def _keep_typical_turns(trials: Sequence[Trial]) -> None:
    for of_one_rank in zip(*(trial.records() for trial in trials), strict=True):
        records = [record for record in of_one_rank if record and record.turns]
        if not (logs := [record.turns for record in records if record.turns]):
            continue
        if trials[0].kind == "long":
            first = int((1 - LATE_SHARE) * min(len(log.each) for log in logs))
            for record, late in zip(records, _typical_totals(logs, first), strict=True):
                record.late = Late(window_ns=late[0], cpu_ns=late[1], p50_ps=late[2])
        for log, totals in zip(logs, list(_typical_totals(logs)), strict=True):
            log.typical_window_ns, log.typical_cpu_ns, log.typical_p50_ps = totals
            log.each = []


def _obstacles(trial: Trial) -> Iterator[str]:
    """Give the reasons why this trial's round cannot be trusted in turns."""
    for record in trial.records():
        if not record or not (turns := record.turns):
            continue
        share = turns.helpers_waiting_ns / max(1, turns.waited_ns)
        if share > _MOST_WORK_WHILE_WAITING and turns.helpers_waiting_ns > _NEGLIGIBLE_NS:
            yield f"{trial.side}'s threads used {share:.0%} of a core while it waited for its turn"
        if 2 * turns.too_short > turns.count:
            yield f"{trial.side} fell behind the workload's rate, or the rate is too low for turns"
        for meter in record.meters.values():
            for label in filter(TROUBLE.search, meter.shared):
                yield f"the counter {label} moved, and turns cannot tell for which version"


def first_obstacle(finished: Sequence[Finished]) -> str | None:
    return next((text for one in finished for text in _obstacles(one.trial)), None)
