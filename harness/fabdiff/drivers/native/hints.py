"""An application's own hints, as the benchmark's options."""

import re
from collections.abc import Mapping

from fabdiff.base.errors import UsageError
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.drivers.native.messages import GetinfoAnswer
from fabdiff.model import hint_names
from fabdiff.model.trial import RankRecord


def options(fields: Mapping[str, str]) -> list[str]:
    return [
        f"--{'api' if name == 'api' else f'hint={name}'}={value}" for name, value in fields.items()
    ]


def advice_on(error: RankRecord) -> str | None:
    """Tell a name that this release lacks from a typo."""
    name = re.search(r'no value "(.*)"', error.reason or "")
    return hint_names.advice_on(name[1]) if name and error.failure == "unknown_name" else None


def check(deployment: Deployment, fields: Mapping[str, str]) -> None:
    """Refuse hints that this version cannot read, before they fail every trial."""
    messages = deployment.ask("--getinfo", *options(fields))
    if not messages.latest(GetinfoAnswer) and (error := messages.latest(RankRecord)):
        release = deployment.description.library.release
        fix = advice_on(error) or "mend or remove it"
        raise UsageError(f"--hints, on libfabric {release}: {error.reason}: {fix}")
