"""The user's own check of another card, run during each trial."""

import math
import re

from fabdiff.model.trial import Alongside
from fabdiff.nodes.agent import Node, Process, wait_until

_NUMBER = re.compile(rb"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def start(node: Node, command: str, variables: dict[str, str]) -> Process:
    """Start the user's own shell code. Anything that fabdiff adds goes in variables."""
    return node.spawn(["sh", "-c", command], node.environment | variables)


def finish(process: Process, patience: float) -> Alongside:
    """Close the check's input to say that the trial is over, and collect its result."""
    process.close_input()
    if not wait_until([process.node], lambda: process.done, patience):
        process.kill()
        return Alongside(
            reason=f"the --alongside command was still running {patience:g} s after the trial"
        )
    assert process.returncode is not None
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    numbers = _NUMBER.findall(process.output[-4096:])
    value = float(numbers[-1]) if numbers else math.nan
    if 0 <= value < math.inf:
        return Alongside(status=status, value=value)
    return Alongside(
        status=status, reason="the --alongside command printed no number, or a negative one"
    )
