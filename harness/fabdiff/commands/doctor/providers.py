"""What each version's real fi_getinfo says on a node."""

from collections.abc import Iterator

import msgspec

from fabdiff.base.errors import UsageError, last_lines, unknown
from fabdiff.commands.doctor.hints_file import Hints
from fabdiff.commands.doctor.result import Finding
from fabdiff.drivers.native.deploy import Deployment
from fabdiff.nodes.placement import Station

_EXIT_USAGE = 2


class _Answer(msgspec.Struct):
    """What `fabdiff-bench --getinfo` prints."""

    providers: list[str]
    error: str | None
    lost_caps: str | None
    cure: str | None
    provider_is_missing: int
    ignored: list[str]
    fields: list[str]


def _ask(station: Station, deployment: Deployment, hints: Hints) -> _Answer | str:
    """The answer, or else why there is none."""
    options = [f"--hint={name}={value}" for name, value in hints.fields.items()]
    options += [f"--api={hints.api}"] if hints.api else []
    process = station.node.run([*deployment.argv, "--getinfo", *options], deployment.env)
    if line := process.line_starting('{"providers"'):
        answer = msgspec.json.decode(line, type=_Answer)
        if answer.ignored and not hints.pasted:
            known = ["api", "node", "service", "flags", *answer.fields]
            raise UsageError(
                f"--hints: {unknown('field', answer.ignored[0].partition('=')[0], known)}"
            )
        return answer
    words = (
        last_lines(process.errors, 2).replace("fabdiff-bench: ", "").removesuffix(" (see --help)")
    )
    if process.returncode == _EXIT_USAGE and "this libfabric has no value" not in words:
        raise UsageError(f"--hints: {words}.")
    return words or f"fi_getinfo ended with status {process.returncode}"


def _missing_provider(check: str, station: Station, provider: str, offered: str) -> Finding:
    if provider.startswith("verbs") and not station.nic:
        text = f"there is no {provider}, because this node has no active RDMA device"
        return Finding(
            check, False, text, "use a node with a NIC and its driver loaded, or --on lab"
        )
    text = f"there is no provider {provider}; it has {offered}"
    return Finding(
        check, False, text, "use a build that has it, and check that FI_PROVIDER does not hide it"
    )


def _offered(answer: _Answer) -> str:
    return ", ".join(sorted(set(answer.providers))) or "none"


def check_providers(
    station: Station, name: str, deployment: Deployment, wanted: list[str]
) -> Iterator[Finding]:
    check, answer = f"providers of {name}", _ask(station, deployment, Hints({}))
    if isinstance(answer, str):
        yield Finding(check, False, answer, "run it with --env FI_LOG_LEVEL=info to see more")
        return
    offered = {provider.lower() for provider in answer.providers}
    missing = [provider for provider in wanted if provider not in offered]
    yield from (
        _missing_provider(check, station, provider, _offered(answer)) for provider in missing
    )
    if not missing:
        yield Finding(check, True, _offered(answer))


def check_hints(station: Station, name: str, deployment: Deployment, hints: Hints) -> Finding:
    check, answer = f"hints on {name}", _ask(station, deployment, hints)
    if isinstance(answer, str):
        return Finding(check, False, answer, "check the spelling, and that this release has it")
    wanted = hints.fields.get("fabric_attr.prov_name", "")
    if answer.provider_is_missing and wanted.lower() not in map(str.lower, answer.providers):
        return _missing_provider(check, station, wanted, _offered(answer))
    fix = answer.cure or "no change to the hints helps; add --env FI_LOG_LEVEL=info and run fi_info"
    if answer.error:
        return Finding(check, False, f"fi_getinfo fails: {answer.error}", fix)
    if answer.lost_caps:
        return Finding(
            check, False, f"fi_getinfo succeeds, but its answer lacks {answer.lost_caps}", fix
        )
    return Finding(check, True, "fi_getinfo succeeds, with every capability that was asked for")
