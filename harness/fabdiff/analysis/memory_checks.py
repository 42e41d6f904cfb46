"""The faults of memory that a patch adds: memcheck's errors and leaks, and pools that grow."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from fabdiff.analysis.failures import Failure, FailureVerdict, family_of
from fabdiff.analysis.samples import Samples
from fabdiff.base.units import format_count
from fabdiff.model.patch import PatchMethod
from fabdiff.model.trial import LEAK, MEMORY_ERROR, Frame, MemoryFault, Trial, rank_names

# A fault counts once it has shown twice. One that shows only once in so many rounds is a suspect.
_ROUNDS_TO_PROVE, _MOST_ROUNDS = 2, 4
# The base excuses a leak of up to this many times its own, since timing can vary the count.
_EXCUSED = 2
_LEAST_GROWTH_PER_MESSAGE, _LEAST_GROWTH = 8, 2**14


@dataclass(frozen=True)
class _Sighting:
    key: tuple[str, str | None]  # the same in both versions, if both have the fault
    size: float
    trial: Trial  # as a failure


def _as_failure(trial: Trial, kind: str, reason: str, stacks: dict[str, list[Frame]]) -> Trial:
    return msgspec.structs.replace(
        trial, status="failed", failure=kind, reason=reason, backtraces=stacks
    )


def _of_fault(trial: Trial, fault: MemoryFault, edited: Collection[str]) -> _Sighting:
    """Know a fault by its innermost function that the patch cannot have renamed or split."""
    outside_libc = (f.function for f in fault.frames if not f.is_in_libc)
    key = fault.kind, next((name for name in outside_libc if name not in edited), None)
    stacks = {fault.rank: fault.frames}
    if fault.blocks:
        reason = f"the {fault.rank} leaks: {fault.text}"
        return _Sighting(key, fault.blocks, _as_failure(trial, LEAK, reason, stacks))
    if fault.block_frames:
        verb = "freed" if "free'd" in (fault.block or "") else "allocated"
        stacks[f"{fault.rank}, where the block was {verb}"] = fault.block_frames
    text = ". ".join(filter(None, (fault.text, fault.block)))
    reason = f"memcheck found an error in the {fault.rank}: {text}"
    return _Sighting(key, 0, _as_failure(trial, MEMORY_ERROR, reason, stacks))


def _growths(trial: Trial) -> Iterator[_Sighting]:
    """Pools and caches fill in the warm-up, so only what grows in both windows is a leak."""
    ranks = [record.lockstep for record in trial.records() if record and record.lockstep]
    messages = sum(rank.messages[0] for rank in ranks)
    for name, rank in zip(rank_names(len(ranks)), ranks, strict=False):
        grown = min(rank.grown_bytes or (0,))
        if messages and grown >= max(_LEAST_GROWTH, _LEAST_GROWTH_PER_MESSAGE * messages):
            reason = (
                f"the {name} leaks: it holds {format_count(round(grown / messages))} bytes more "
                f"for each message, even after {2 * messages:,} of them"
            )
            yield _Sighting(("growth", name), grown, _as_failure(trial, LEAK, reason, {}))


def _sightings(trial: Trial, edited: Collection[str]) -> list[_Sighting]:
    """List what a trial shows, the most telling first."""
    found = [_of_fault(trial, fault, edited) for fault in trial.memory_faults]
    if trial.status != "ok":
        errors = [one for one in found if not one.size]  # A rank that fails closes nothing.
        return [*errors, _Sighting((family_of(trial), None), 0, trial)]
    found += _growths(trial) if trial.kind == "soak" else []
    return sorted(found, key=lambda one: (bool(one.size), -one.size))


def _sizes(sightings: Sequence[_Sighting]) -> dict[object, float]:
    return {s.key: sum(one.size for one in sightings if one.key == s.key) for s in sightings}


def _added(base: Sequence[Trial], new: Sequence[Trial], edited: Collection[str]) -> Failure | None:
    of_base = [_sizes(_sightings(trial, edited)) for trial in base]
    seen: dict[object, list[Trial]] = {}
    for trial in new if base else ():
        sightings = _sightings(trial, edited)
        for key, size in _sizes(sightings).items():
            if size > _EXCUSED * max(sizes.get(key, -math.inf) for sizes in of_base):
                seen.setdefault(key, []).append(next(s.trial for s in sightings if s.key == key))
    if not seen:
        return None
    shown, rounds = max(seen.values(), key=len), min(len(base), len(new))
    if min(len(shown), rounds) >= _ROUNDS_TO_PROVE:
        return Failure(FailureVerdict.FATAL, shown[0], is_of_base=False)
    wanted = max(0, _MOST_ROUNDS - rounds)
    return Failure(FailureVerdict.SUSPECT, shown[0], is_of_base=False, rounds_wanted=wanted)


def added_faults(patch: PatchMethod, base: Samples, new: Samples) -> list[Failure]:
    edited = {*patch.removed_functions, *(function.name for function in patch.functions)}
    pairs = ((base.memory_checks[kind], own) for kind, own in new.memory_checks.items())
    return [failure for pair in pairs if (failure := _added(*pair, edited))]


def why_unchecked(patch: PatchMethod, cell_id: str, base: Samples, new: Samples) -> str | None:
    """Say which of a cell's checks gave no answer, if any did not."""
    for kind in patch.memory_checks.get(cell_id, ()):
        trials = new.memory_checks[kind]
        if not (trials and base.memory_checks[kind]):
            return f"its {kind} trial has not run; --resume the run"
        if all(trial.status != "ok" for trial in trials):
            return f"its {kind} trial fails on both versions: {trials[0].reason}"
    return None
