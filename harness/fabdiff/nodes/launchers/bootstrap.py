"""Starting the agent on a node that may not share this machine's files."""

from fabdiff.nodes.agent import agent_program

SCRATCH_VARIABLE = "FABDIFF_SCRATCH"
# One line with no single quote or "!", so that any login shell passes it on intact.
_BOOTSTRAP = (
    'd=$(mktemp -d "${TMPDIR:-/tmp}/fabdiff.XXXXXX") || exit; '
    'trap "rm -rf \\"\\$d\\"" EXIT; trap exit HUP INT TERM PIPE; '
    'head -c "$0" >"$d/fabdiff-agent" && chmod +x "$d/fabdiff-agent" && '
    f'{SCRATCH_VARIABLE}="$d" "$d/fabdiff-agent"'
)


def bootstrap() -> tuple[list[str], bytes]:
    """Return a command that reads the agent from stdin and runs it, and the agent to send."""
    agent = agent_program().read_bytes()
    return ["sh", "-c", _BOOTSTRAP, str(len(agent))], agent
