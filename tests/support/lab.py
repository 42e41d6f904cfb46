"""Running a server and its client in the QEMU lab, without the harness."""

from contextlib import contextmanager

from fabdiff.nodes.agent import Node, wait_until
from fabdiff.nodes.launchers import lab

LAB_ADDRESS = "192.0.2.1"


@contextmanager
def open_lab():
    with Node(lab.command()) as node:
        node.await_agent()
        yield node


def run_in_lab(node, server_argv, client_argv, is_ready, env=None, patience=120):
    """Both peers' output. The server is on the guest's first CPU, and the client on its second."""
    env = node.environment | (env or {})
    server = node.spawn(["taskset", "-c", "0", *map(str, server_argv)], env)
    wait_until([node], lambda: is_ready(server) or server.done, patience)
    client = node.spawn(["taskset", "-c", "1", *map(str, client_argv)], env)
    wait_until([node], lambda: client.done and server.done, patience)
    assert (client.returncode, server.returncode) == (0, 0), client.errors + server.errors
    return client, server


# perftest says that it waits before it listens, and its client tries only once. Its port is 18515,
# or 0x4853. With -R that is a port of rdma_cm, which /proc/net/tcp does not list.
_ONCE_PERFTEST_LISTENS = """
until grep -qs ":4853 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 ||
    rdma resource show cm_id | grep -q "state LISTEN .*:18515"; do
    sleep 0.1
done
exec "$@"
"""


def run_perftest(node, argv):
    """Run both ends of a perftest program, and return what the client printed."""
    client_argv = ["sh", "-c", _ONCE_PERFTEST_LISTENS, "sh", *argv, LAB_ADDRESS]
    client, _ = run_in_lab(node, argv, client_argv, lambda server: True)
    return client.output.decode()
