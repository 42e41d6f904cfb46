"""What each version's real fi_getinfo says on a node, and whether PAPI can count there."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from fabdiff.base.errors import UsageError, unknown
from fabdiff.base.text import last_lines
from fabdiff.commands.doctor.result import Finding, not_measured
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.drivers.native.hints import advice_on
from fabdiff.drivers.native.messages import GetinfoAnswer, PapiAnswer
from fabdiff.model.providers import provider_of
from fabdiff.model.trial import RankRecord
from fabdiff.nodes.placement import Placement
from fabdiff.store.hints_file import Hints

_EXIT_USAGE = 2


@dataclass(frozen=True)
class _NoAnswer:
    reason: str
    fix: str = "add the version again with --env FI_LOG_LEVEL=info to see more"


def _ask(deployment: Deployment, hints: Hints) -> GetinfoAnswer | _NoAnswer:
    options = [f"--hint={name}={value}" for name, value in hints.fields.items()]
    options += [f"--api={hints.api}"] if hints.api else []
    messages = deployment.ask("--getinfo", *options)
    if answer := messages.latest(GetinfoAnswer):
        if answer.ignored and not hints.pasted:
            known = ["api", "node", "service", "flags", *answer.fields]
            raise UsageError(
                f"--hints: {unknown('field', answer.ignored[0].partition('=')[0], known)}"
            )
        return answer
    process, error = messages.process, messages.latest(RankRecord)
    if not error or not error.reason:
        ending = f"fi_getinfo ended with status {process.returncode}"
        return _NoAnswer(last_lines(process.errors, 2) or ending)
    # A name that this release lacks is a finding, since another may have it.
    if fix := advice_on(error):
        return _NoAnswer(error.reason, fix)
    if process.returncode == _EXIT_USAGE:
        raise UsageError(f"--hints: {error.reason}.")
    return _NoAnswer(error.reason)


def providers_of(deployment: Deployment) -> list[str]:
    answer = _ask(deployment, Hints({}))
    return [] if isinstance(answer, _NoAnswer) else sorted(set(map(str.lower, answer.providers)))


def _missing_provider(check: str, placement: Placement, provider: str, offered: str) -> Finding:
    if provider_of(provider).uses_verbs and not placement.nic:
        text = f"there is no {provider}, because this node has no active RDMA device"
        return Finding(
            check, False, text, "use a node with a NIC and its driver loaded, or --on lab"
        )
    text = f"there is no provider {provider}; it has {offered}"
    return Finding(
        check, False, text, "use a build that has it, and check that FI_PROVIDER does not hide it"
    )


def _offered(answer: GetinfoAnswer) -> str:
    return ", ".join(sorted(set(answer.providers))) or "none"


def check_providers(
    placement: Placement, name: str, deployment: Deployment, wanted: list[str]
) -> Iterator[Finding]:
    check, answer = f"providers of {name}", _ask(deployment, Hints({}))
    if isinstance(answer, _NoAnswer):
        yield Finding(check, False, answer.reason, answer.fix)
        return
    offered = {provider.lower() for provider in answer.providers}
    missing = [provider for provider in wanted if provider not in offered]
    yield from (
        _missing_provider(check, placement, provider, _offered(answer)) for provider in missing
    )
    if not missing:
        yield Finding(check, True, _offered(answer))


def _api_of(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,5}", version)[:2]]


def check_hints(placement: Placement, name: str, deployment: Deployment, hints: Hints) -> Finding:
    """A paste's API is that of the libfabric that printed it, so an older one tries its own."""
    release = deployment.description.library.release
    if not hints.api or _api_of(hints.api) <= _api_of(release):
        return _check_hints(placement, name, deployment, hints)
    if not hints.pasted:
        text = f"they ask for API {hints.api}, which is newer than libfabric {release}"
        return Finding(f"hints on {name}", False, text, "use a newer version, or lower `api`")
    found = _check_hints(placement, name, deployment, replace(hints, api=None))
    text = f"the paste is from API {hints.api}, which {release} lacks; at its own API, {found.text}"
    return msgspec.structs.replace(found, text=text)


def _check_hints(placement: Placement, name: str, deployment: Deployment, hints: Hints) -> Finding:
    check, answer = f"hints on {name}", _ask(deployment, hints)
    if isinstance(answer, _NoAnswer):
        return Finding(check, False, answer.reason, answer.fix)
    wanted = hints.fields.get("fabric_attr.prov_name", "")
    if answer.provider_is_missing and wanted.lower() not in map(str.lower, answer.providers):
        return _missing_provider(check, placement, wanted, _offered(answer))
    fix = answer.cure or "no change to the hints helps; add --env FI_LOG_LEVEL=info and run fi_info"
    if answer.error:
        return Finding(check, False, f"fi_getinfo fails: {answer.error}", fix)
    if answer.lost_caps:
        return Finding(
            check, False, f"fi_getinfo succeeds, but its answer lacks {answer.lost_caps}", fix
        )
    return Finding(check, True, "fi_getinfo succeeds, with every capability that was asked for")


def check_papi(deployment: Deployment) -> Finding:
    """Report whether PAPI can count. If not, that is no problem: perf has every default event."""
    messages = deployment.ask("--check-papi")
    if not (answer := messages.latest(PapiAnswer)):
        status = messages.process.returncode
        return not_measured("PAPI", f"loading it ended with status {status}; check FABDIFF_PAPI")
    problem = answer.papi_problem
    text = f"perf stands in where it can, because {problem}" if problem else "it can count events"
    return Finding("PAPI", True, text)
