"""Repeating a failed trial, where the network or a person may have caused the failure."""

from fabdiff.analysis.samples import RunSamples
from fabdiff.model.trial import HANGS, Trial
from fabdiff.store.format_1 import was_misjudged_as_transient


def _is_the_librarys_hang(run: RunSamples, trial: Trial) -> bool:
    """A hang was not the end of the nodes if a trial worked after it. Only --retries excuses it."""
    place = run.of(trial.cell, trial.side).done[trial.kind][trial.round]
    return trial.failure in HANGS and place < run.last_sound_place and not run.header.config.retries


def transient_failures(run: RunSamples) -> list[Trial]:
    return [
        trial
        for trial in run.failed_trials()
        if trial.transient
        and not (was_misjudged_as_transient(trial) or _is_the_librarys_hang(run, trial))
    ]


def reopen_transient_failures(run: RunSamples) -> None:
    """Reopen every transient failure, so that a resumed run repeats it whatever --retries is."""
    for trial in transient_failures(run):
        run.of(trial.cell, trial.side).reopen(trial)


def retry_if_allowed(run: RunSamples, trial: Trial) -> None:
    """Reopen a trial that has just failed, if the failure is transient and retries are left."""
    samples = run.of(trial.cell, trial.side)
    tries = sum((one.kind, one.round) == (trial.kind, trial.round) for one in samples.retried)
    if trial.transient and tries < run.header.config.retries:
        samples.reopen(trial)
