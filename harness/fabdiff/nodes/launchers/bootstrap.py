"""Starting the agent on a node that may not share this machine's files."""

import platform

from fabdiff.nodes.agent import agent_program

SCRATCH_VARIABLE = "FABDIFF_SCRATCH"
_OTHER_ARCHITECTURE = "its architecture is"
# The loader names the symbol version that it lacks. A shell reports a missing loader as no file.
_OLDER_LIBC = (
    r"GLIBC_\S+ not found"
    r"|fabdiff-agent: (not found|No such file|cannot execute: required file)"
)
# One line with no single quote or "!", so that any login shell passes it on intact.
_BOOTSTRAP = (
    'd=$(mktemp -d "${TMPDIR:-/tmp}/fabdiff.XXXXXX") || exit; '
    'trap "rm -rf \\"\\$d\\"" EXIT; trap exit HUP INT TERM PIPE; '
    f'm=$(uname -m); [ "$m" = "$1" ] || echo "{_OTHER_ARCHITECTURE} $m, not $1" >&2; '
    'head -c "$0" >"$d/fabdiff-agent" && chmod +x "$d/fabdiff-agent" && '
    f'{SCRATCH_VARIABLE}="$d" "$d/fabdiff-agent"'
)


def bootstrap() -> tuple[list[str], bytes]:
    """Return a command that reads the agent from stdin and runs it, and the agent to send."""
    agent = agent_program().read_bytes()
    return ["sh", "-c", _BOOTSTRAP, str(len(agent)), platform.machine()], agent


def fixes_for_a_mismatch(host: str, advice: str) -> dict[str, str]:
    """Give the fixes for a node that cannot run this machine's programs, by their symptoms."""
    problems = {
        _OTHER_ARCHITECTURE: "another architecture",
        _OLDER_LIBC: "an older or another libc",
    }
    return {
        symptom: f"{host} has {problem}, so it cannot run what this machine compiles. {advice}"
        for symptom, problem in problems.items()
    }
