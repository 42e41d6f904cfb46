"""Real programs that use libfabric, as flags for fabdiff."""

import shlex
import socket
import sys

ON_LOOPBACK = "FI_TCP_IFACE=lo"
OPEN_MPI = (
    f"{ON_LOOPBACK} mpirun --allow-run-as-root --oversubscribe --bind-to none -n 2 "
    "--mca oob_tcp_if_include lo"
)
OVER_LIBFABRIC = "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'tcp;ofi_rxm'"
NETPIPE = "NPopenmpi -l 1024 -u 2048 -p 0 -n 20 -o /dev/null"
RATE = "--metric=rate:more=rate ([0-9.]+)"
# Sleeps set the pace of both versions, since a busy machine slows ranks that spin by milliseconds.
STEADY, SLOWED = ({"stall_every": 1, "stall_ms": ms} for ms in (5, 50))
ONCE = ("--trials=1", "--counting=off")
# The two numbers are MPICH's handles for MPI_BYTE and MPI_COMM_WORLD.
_BROADCASTS = """
import ctypes, json, sys
mpi, rank, data = ctypes.CDLL(sys.argv[1]), ctypes.c_int(), ctypes.create_string_buffer(256)
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(0x44000000, ctypes.byref(rank))
for root in [0, 1] * 20:
    mpi.MPI_Bcast(data, 256, 0x4C00010D, root, 0x44000000)
mpi.MPI_Finalize()
if not rank.value:
    print(json.dumps({"libfabric": ctypes.CDLL("libfabric.so.1").fi_version()}))
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def pingpong_commands(size=1024):
    """The server's, and the client's."""
    command, port = f"{ON_LOOPBACK} fi_pingpong -p tcp -e msg -I 5 -S {size}", free_port()
    return f"{command} -B {port}", f"{command} -P {port} $SERVER"


def pingpong(before="", after=""):
    server, client = pingpong_commands()
    return f"--server={server}", f"--run={before}{client}{after}"


def daq(program, provider):
    """It reads the parameter `loop`, which is proper or naive."""
    command, rest = shlex.quote(str(program)), f"{provider} $SERVER {free_port()} $loop"
    return f"--server={command} sink {rest}", f"--run={command} source {rest}", RATE


VERSION_AS_A_FIGURE = "--metric=libfabric:more"


def under_mpich(prefix):
    """Two ranks, of which one prints the version of libfabric as a figure."""
    argv = [prefix / "bin/mpiexec", "-iface", "lo", "-n", 2, sys.executable, "-c", _BROADCASTS]
    command = shlex.join(map(str, [*argv, prefix / "lib/libmpi.so"]))
    return f"{ON_LOOPBACK} MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp {command}"
