"""Programs under Debian's Open MPI and conda-forge's MPICH. test_slurm.py has two nodes."""

import shlex
import sys

import pytest

from programs import NETPIPE, ON_LOOPBACK, ONCE, OPEN_MPI, OVER_LIBFABRIC
from support import trials_in

pytestmark = [pytest.mark.heavy, pytest.mark.charts]

# The two numbers are MPICH's handles for MPI_BYTE and MPI_COMM_WORLD.
UNDER_MPICH = """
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


def test_netpipe_under_open_mpi_has_a_cell_for_each_size_from_one_start(fabdiff, plain, out):
    flags = (f"--run={OPEN_MPI} {OVER_LIBFABRIC} {NETPIPE}", "--trials=1", "--out", out)
    result = fabdiff.brief_result(plain, fabdiff.version("2.6.0"), *flags)
    assert [cell["cell"]["size"] for cell in result["cells"]] == [1024, 1536, 2048]
    assert [trial["kind"] for trial in trials_in(out)] == ["timing"] * 2 + ["counting"] * 2
    for cell in result["cells"]:
        latency, bandwidth = (
            cell["metrics"][name]["new"] for name in ("latency_us", "bytes_per_s")
        )
        assert bandwidth == pytest.approx(1e6 * cell["cell"]["size"] / latency, rel=0.02)
    assert [use["usage"]["processes"] for use in result["programs"]] == [2, 2]
    assert "--workload=tagged-pingpong" in result["programs"][0]["like"]
    assert next(out.glob("charts/sizes-*.png")).stat().st_size


def test_an_mpi_that_chose_its_own_shared_memory_fails_with_the_flags(fabdiff, plain, out):
    flags = (f"--run={OPEN_MPI} --mca pml ob1 --mca btl self,vader {NETPIPE}", *ONCE, "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *flags, expect=3)["cells"]
    assert (cell["verdict"], cell["failure"]) == ("failed", "unused_library")
    assert "--mca mtl ofi" in cell["reason"]


def test_mpich_gets_each_version_though_its_rpath_names_its_own(fabdiff, plain, out):
    prefix = fabdiff.tool("mpich 5.0.*")
    program = [prefix / "bin/mpiexec", "-n", 2, sys.executable, "-c", UNDER_MPICH]
    command = shlex.join(map(str, [*program, prefix / "lib/libmpi.so"]))
    variables = f"{ON_LOOPBACK} MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 FI_PROVIDER=tcp"
    names = fabdiff.version("2.5.1", "conda:2.5.1"), fabdiff.version("2.6.0")
    flags = (f"--run={variables} {command}", *ONCE, "--out", out)
    (cell,) = fabdiff.brief_result(*names, *flags)["cells"]
    assert [cell["metrics"]["libfabric"][side] for side in ("base", "new")] == [0x20005, 0x20006]
