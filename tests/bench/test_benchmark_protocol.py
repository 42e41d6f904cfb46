"""The benchmark's JSON lines, as docs/internals/architecture.md describes them."""

import json
import subprocess

from fabdiff.drivers.native.messages import Listening, Messages
from fabdiff.nodes.agent import Process


def start(bench, *options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([bench, "--protocol=2", *options], text=True, bufsize=1, **pipes)


def messages_of(process):
    return (json.loads(line) for line in process.stdout if line.strip())


def test_each_step_of_a_trial_is_a_typed_line_and_stderr_stays_empty(bench):
    options = ("--wait-for-start", "--duration=20ms")
    with (
        start(bench, *options, "--listen=127.0.0.1:0") as server,
        start(bench, *options, "--connect=-") as client,
    ):
        server.stdin.write("token\n")
        said = messages_of(server)
        first = [next(said), next(said)]
        client.stdin.write(f"token\n127.0.0.1:{first[1]['port']}\n")
        of_client, of_server = list(messages_of(client)), [*first, *said]
        assert client.stderr.read() == server.stderr.read() == ""
    assert [one["type"] for one in of_server] == ["loaded", "listening", "measuring", "record"]
    assert [one["type"] for one in of_client] == ["loaded", "measuring", "record"]
    assert {one["protocol"] for one in (*of_client, *of_server)} == {2}
    assert (of_server[-1]["rank"], of_client[-1]["rank"]) == (0, 1)


def test_bad_usage_is_a_typed_line_too(bench):
    with start(bench, "--listen=127.0.0.1:0", "--size=none") as process:
        (error,) = messages_of(process)
    assert (error["type"], process.returncode) == ("error", 2)
    assert "--size" in error["reason"]


def test_another_version_of_the_protocol_is_refused(bench):
    with start(bench, "--protocol=1", "--describe") as process:
        (error,) = messages_of(process)
    assert (error["type"], error["protocol"], process.returncode) == ("error", 2, 2)


def test_what_a_library_prints_is_passed_over():
    chatty = Process(None, 1)
    chatty.output = bytearray(
        b'{"protocol":2,"type":"listening","port":7}\n'
        b"listening on 127.0.0.1:8\n"
        b'{"port":9}\n'
        b'{"protocol":1,"type":"listening","port":10}\n'
        b'{"protocol":2,"type":"from the future","port":11}\n'
        b"\xff[\n"
    )
    assert Messages(chatty).latest(Listening).port == 7
