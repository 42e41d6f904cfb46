"""Programs under Debian's Open MPI and conda-forge's MPICH. test_slurm.py has two nodes."""

import pytest

from support.programs import (
    NETPIPE,
    ONCE,
    OPEN_MPI,
    OVER_LIBFABRIC,
    VERSION_AS_A_FIGURE,
    under_mpich,
)
from support.running import trials_in

pytestmark = [pytest.mark.heavy, pytest.mark.charts]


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
    command = under_mpich(fabdiff.tool("mpich 5.0.*"))
    names = fabdiff.version("2.5.1", "conda:2.5.1"), fabdiff.version("2.6.0")
    flags = (f"--run=MPIR_CVAR_NOLOCAL=1 {command}", VERSION_AS_A_FIGURE, *ONCE, "--out", out)
    (cell,) = fabdiff.brief_result(*names, *flags)["cells"]
    assert [cell["metrics"]["libfabric"][side] for side in ("base", "new")] == [0x20005, 0x20006]


def test_an_mpich_that_embeds_libfabric_is_told_how_to_be_built(fabdiff, plain, out):
    flags = (f"--run={under_mpich(fabdiff.tool('mpich==4.1.2'))}", *ONCE, "--out", out)
    (cell,) = fabdiff.json("compare", plain, plain, *flags, expect=3)["cells"]
    assert "/libmpi.so has libfabric linked statically" in cell["reason"]
    assert "--with-libfabric=PREFIX" in cell["reason"]
