"""Running a helper program on this machine."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from fabdiff.base.errors import UsageError
from fabdiff.base.text import last_lines


def output_of(
    argv: Sequence[str | Path],
    *,
    problem: str,
    fix: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float = 600,
    stdin: str = "",
) -> str:
    """Run a program and return its stdout. A failure becomes "PROBLEM: last output. FIX"."""
    try:
        done = subprocess.run(
            argv,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, "LC_ALL": "C", **(env or {})},
            cwd=cwd,
            timeout=timeout,
        )
    except OSError as error:
        cause = f"cannot run {argv[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        cause = f"{argv[0]} did not finish in {timeout:g} s"
    else:
        if done.returncode == 0:
            return done.stdout
        cause = last_lines(done.stderr or done.stdout) or f"exit status {done.returncode}"
    raise UsageError(f"{problem}: {cause}\n{fix}".rstrip())
