"""Building the libraries of earlier nights again, when tonight's was built in another way."""

import logging
from pathlib import Path

import msgspec

from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.commands.nightly.state import Night, keep
from fabdiff.model.version import Version
from fabdiff.versions import alike, builds


def _rebuilt(version: Version, tonight: Version, directory: Path) -> Version:
    rebuilt = alike.rebuilt_like(version, tonight)
    return version if rebuilt is version else keep(rebuilt, directory)


def baseline_like(baseline: Version, tonight: Version, directory: Path) -> Version:
    """Return the baseline, built as tonight's library was."""
    try:
        return _rebuilt(baseline, tonight, directory)
    except UsageError as error:
        is_unrecorded = baseline.built_with is None and baseline.build == tonight.build
        if is_unrecorded and not isinstance(error, builds.BuildError):
            return baseline  # Its sources are gone, and nothing says that it was built otherwise.
        raise FabdiffError(
            "--baseline must be built again, since the build command, its scripts or the "
            f"compiler have changed. Mend the build, or name another --baseline: {error}"
        ) from None


def night_like(night: Night | None, tonight: Version, directory: Path) -> Night | None:
    """Return an earlier night with its library built as tonight's was, if that is possible."""
    if night is None:
        return None
    try:
        return msgspec.structs.replace(night, version=_rebuilt(night.version, tonight, directory))
    except UsageError as error:
        logging.getLogger("fabdiff").warning(
            "Tonight is compared only with the baseline. The library of %s was built in another "
            "way, and could not be built again: %s",
            night.name,
            error,
        )
        return None
