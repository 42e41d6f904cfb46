"""Repeating a failed trial, where the network or a person may have caused the failure."""

from fabdiff.analysis.samples import RunSamples
from fabdiff.model.trial import Trial
from fabdiff.store.format_1 import was_misjudged_as_transient


def transient_failures(run: RunSamples) -> list[Trial]:
    failed = run.failed_trials()
    return [trial for trial in failed if trial.transient and not was_misjudged_as_transient(trial)]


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
