"""A node, reached through one agent process. bench/agent/agent.c describes the frames."""

import ctypes
import itertools
import logging
import os
import re
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fabdiff.base.compiler import build, cached
from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.base.text import last_lines
from fabdiff.nodes.hardware.sysfs import SysfsSnapshot

_CHUNK = 2**16
_MAX_OUTPUT = 2**26
_MAX_ERRORS = 2**16
_PING_SECONDS = 5
_LONGEST_POLL_SECONDS = 3600
_PR_SET_PDEATHSIG = 1
_HELLO = re.compile(rb"\nhello 0 \d+\n")
_HEADER = re.compile(rb"(hello|out|err|exit) (\d{1,18}) (\d{1,9})\n")
_GARBLED = "something other than the agent wrote to its connection"


class NodeLostError(FabdiffError):
    pass


@dataclass(frozen=True)
class NodeCommand:
    """How to get an agent running on a node, with its stdin and stdout as our own."""

    name: str
    argv: Sequence[str]
    first_input: bytes = b""
    patience: float = 30  # seconds within which the agent must answer
    fix: str = ""  # what the user can try if it does not
    # A better fix, for when its pattern is found in the command's stderr.
    fix_by_symptom: Mapping[str, str] = field(default_factory=dict)
    far: bool = False  # a network lies between, so the agent must notice if that is cut
    blind_to_eof: bool = False  # the command has to be killed, since EOF will not end it
    tries: int = 1  # how often to start a command that hangs or ends before its agent answers
    # The command does not get these variables of ours, but the node's processes do.
    withheld: Mapping[str, str] = field(default_factory=dict)
    # This turns the agent's environment into that of the whole job, for a user's mpirun or srun.
    as_in_the_job: Callable[[Mapping[str, str]], dict[str, str]] = dict


def agent_program() -> Path:
    name = "fabdiff-agent"
    return cached("agent", lambda directory: build(directory / name, "agent")) / name


def this_machine() -> NodeCommand:
    return NodeCommand("this machine", [str(agent_program())])


def _end_with_us() -> Callable[[], object]:
    """Return a preexec_fn that gives the child SIGTERM when this thread ends in any way."""
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class Process:
    def __init__(self, node: "Node", number: int) -> None:
        self.node = node
        self._number = number
        self.output = bytearray()
        self.errors = bytearray()  # only the end of stderr
        self.returncode: int | None = None
        self.killed = False
        self._lines_read = 0  # an offset into `output`, in bytes

    @property
    def done(self) -> bool:
        return self.returncode is not None

    def new_lines(self) -> list[str]:
        """Return the whole lines of its output that no earlier call has."""
        end = self.output.rfind(b"\n", self._lines_read) + 1
        if not end:
            return []
        text = self.output[self._lines_read : end].decode(errors="replace")
        self._lines_read = end
        return text.split("\n")[:-1]

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK):
            self.node.send("input", self._number, data[start : start + _CHUNK])

    def close_input(self) -> None:
        self.node.send("close", self._number)

    def kill(self) -> None:
        if not self.done:
            self.killed = True
            self.node.send("kill", self._number)

    def ask_for_stacks(self) -> None:
        """It counts as killed from here on, since the signal may make it fail by itself."""
        self.killed = True
        self.node.send("stacks", self._number)

    def take(self, verb: bytes, payload: bytes) -> None:
        if verb == b"exit":
            self.returncode = int(payload)
        elif verb == b"out":
            self.output += payload
            excess = max(0, len(self.output) - _MAX_OUTPUT)
            del self.output[:excess]
            self._lines_read = max(0, self._lines_read - excess)
        else:
            self.errors += payload
            del self.errors[:-_MAX_ERRORS]


class Node:
    def __init__(self, command: NodeCommand) -> None:
        self.name = command.name
        self.environment: dict[str, str] = {}
        self._command = command
        self._numbers = itertools.count(1)
        self._processes: dict[int, Process] = {}
        self._inbox = bytearray()
        self._outbox = bytearray(command.first_input)
        self._synchronised = False
        self._agent_pid: int | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the node
        self._writing = threading.RLock()
        self._closed = threading.Event()
        self._start()

    def _start(self) -> None:
        command = self._command
        try:
            # A session of its own, so that Ctrl-C reaches the harness alone.
            self._transport = subprocess.Popen(
                command.argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                bufsize=0,
                env={k: v for k, v in os.environ.items() if k not in command.withheld},
                start_new_session=True,
                preexec_fn=_end_with_us(),
            )
        except OSError as error:
            self._log.close()
            raise UsageError(
                f"cannot run {command.argv[0]}: {error.strerror}. Install it."
            ) from None
        assert self._transport.stdin and self._transport.stdout
        self.input, self.output = self._transport.stdin, self._transport.stdout
        os.set_blocking(self.input.fileno(), False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing:
            self._closed.set()
            self.input.close()
        if not self._command.blind_to_eof:
            with suppress(subprocess.TimeoutExpired):
                self._transport.wait(timeout=3)
        self._transport.kill()
        self._transport.wait()
        self.output.close()
        self._log.close()

    def _start_again(self) -> None:
        logging.getLogger("fabdiff").warning("%s did not start; trying again", self.name)
        with self._transport:
            self._transport.kill()
        self._inbox.clear()
        self._outbox[:] = self._command.first_input
        self._synchronised = False
        self._start()

    def _answers(self) -> bool:
        return wait_until([self], lambda: self._agent_pid is not None, self._command.patience)

    def await_agent(self) -> None:
        for _ in range(self._command.tries - 1):
            with suppress(NodeLostError):
                if self._answers():
                    break
            self._start_again()
        if not self._answers():
            raise self.lost(f"it did not answer in {self._command.patience:g} s")
        if self._command.far:
            threading.Thread(target=self._keep_alive, daemon=True).start()
        path = f"/proc/{self._agent_pid}/environ"
        entries = os.fsdecode(self.read_files([path]).content(path)).split("\0")
        found = dict(entry.split("=", 1) for entry in entries if "=" in entry)
        self.environment = {**self._command.withheld, **found}

    @property
    def job_environment(self) -> dict[str, str]:
        return self._command.as_in_the_job(self.environment)

    def _keep_alive(self) -> None:
        """Ping the agent. This runs on a thread, since a build may busy the harness for minutes."""
        while True:
            with self._writing:
                if self._closed.is_set():
                    return
                self.send("ping", 0)
            self._closed.wait(_PING_SECONDS)

    def lost(self, how: str) -> NodeLostError:
        with suppress(subprocess.TimeoutExpired):
            self._transport.wait(timeout=0.5)
        size = os.fstat(self._log.fileno()).st_size
        words = last_lines(os.pread(self._log.fileno(), _CHUNK, max(0, size - _CHUNK)))
        if self._agent_pid is None:
            known = self._command.fix_by_symptom.items()
            fixes = (fix for symptom, fix in known if re.search(symptom, words))
            lines = [f"{self.name} did not start: {how}.", words, next(fixes, self._command.fix)]
        else:
            lines = [f"{self.name} was lost: {how}.", words]
        return NodeLostError("\n".join(filter(None, lines)))

    def spawn(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
        variables = self.environment if env is None else env
        words = [f"a{word}\0" for word in argv] + [f"e{k}={v}\0" for k, v in variables.items()]
        try:
            payload = os.fsencode("".join(words))
        except UnicodeEncodeError as error:
            raise UsageError(
                f"this locale has no {error.object[error.start]!r}, which a command or variable "
                "holds. Use a UTF-8 locale, such as LC_ALL=C.UTF-8."
            ) from None
        number = next(self._numbers)
        self._processes[number] = Process(self, number)
        self.send("spawn", number, payload)
        return self._processes[number]

    def run(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, stdin: bytes = b""
    ) -> Process:
        """Run a quick command to its end."""
        process = self.spawn(argv, env)
        process.write(stdin)
        process.close_input()
        if not wait_until([self], lambda: process.done, 4 * self._command.patience):
            raise self.lost(f"{argv[0]} did not finish")
        return process

    @property
    def agent_path(self) -> str:
        """Give the agent's program, for the errands that it runs as a command."""
        return f"/proc/{self._agent_pid}/exe"

    def own(self, directory: str) -> None:
        """Make a directory that the agent removes as it ends. A node has only one."""
        self.send("own", 0, os.fsencode(directory))

    def read_files(self, patterns: Sequence[str]) -> SysfsSnapshot:
        """Read the node's files that match these glob patterns."""
        return SysfsSnapshot.from_dump(
            bytes(self.run(["/proc/self/exe", "--dump", *patterns]).output)
        )

    def send(self, verb: str, number: int, payload: bytes = b"") -> None:
        with self._writing:
            self._outbox += f"{verb} {number} {len(payload)}\n".encode() + payload
            self.flush()

    @property
    def has_backlog(self) -> bool:
        return bool(self._outbox)

    def flush(self) -> None:
        try:
            with self._writing:
                del self._outbox[: os.write(self.input.fileno(), self._outbox)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._outbox.clear()  # receive() will reach the end of the agent's output, and say so.

    def receive(self) -> None:
        chunk = os.read(self.output.fileno(), _CHUNK)
        if not chunk:
            raise self.lost(f"{self._command.argv[0].rpartition('/')[2]} ended")
        self._inbox += chunk
        if not self._synchronised:
            if not (hello := _HELLO.search(self._inbox)):
                return
            del self._inbox[: hello.start() + 1]
            self._synchronised = True
        while self._take_frame():
            pass

    def _take_frame(self) -> bool:
        start = self._inbox.find(b"\n") + 1
        if not start:
            return False
        if not (header := _HEADER.fullmatch(bytes(self._inbox[:start]))):
            raise self.lost(_GARBLED)
        verb, number, end = header[1], int(header[2]), start + int(header[3])
        if len(self._inbox) < end:
            return False
        payload = bytes(self._inbox[start:end])
        del self._inbox[:end]
        try:
            if verb == b"hello":
                self._agent_pid = int(payload)
            else:
                self._processes[number].take(verb, payload)
        except (ValueError, KeyError):
            raise self.lost(_GARBLED) from None
        if verb == b"exit":
            del self._processes[number]
        return True


def wait_until(nodes: Iterable[Node], condition: Callable[[], object], seconds: float) -> bool:
    """Serve the nodes until the condition holds. Return False if the time ran out first."""
    deadline = time.monotonic() + seconds
    distinct = set(nodes)
    while not condition():
        left = deadline - time.monotonic()
        if left <= 0:
            return False
        # Unlike select(), poll() takes the high descriptors that many nodes bring.
        handlers, pipes = {}, select.poll()
        for node in distinct:
            handlers[node.output.fileno()] = node.receive
            pipes.register(node.output, select.POLLIN)
            if node.has_backlog:
                handlers[node.input.fileno()] = node.flush
                pipes.register(node.input, select.POLLOUT)
        for descriptor, _ in pipes.poll(1e3 * min(left, _LONGEST_POLL_SECONDS)):
            handlers[descriptor]()
    return True
