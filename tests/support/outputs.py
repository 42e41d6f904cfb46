"""Made-up output of each format, and a quick way to judge saved output."""

import tempfile
from pathlib import Path

from fabdiff.analysis.judging import judge_run
from fabdiff.analysis.samples import read_run
from fabdiff.commands.report import imported
from fabdiff.model.program import Program

OSU = """
# OSU MPI Latency Test v7.4
# Datatype: MPI_CHAR.
# Size       Avg Latency(us)
0                       {}
4096                    9.50
"""
FABTESTS = "bytes   iters   total       time     MB/sec    usec/xfer   Mxfers/sec\n"
NCCL = (
    "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n"
    "#   (B)  (elements)                (us) (GB/s) (GB/s)         (us) (GB/s) (GB/s)\n"
)
# Each text has its rows' tests, sizes and figures.
SAMPLES = {
    "osu": (
        OSU.format(2.25),
        [("Latency", 0, {"latency_us": 2.25}), ("Latency", 4096, {"latency_us": 9.5})],
    ),
    "osu_bw": (
        "# OSU MPI_Get Bandwidth Test v5.3\n# Size      Bandwidth (MB/s)\n1024   12.50\n",
        [("Get Bandwidth", 1024, {"bytes_per_s": 12.5e6})],
    ),
    "osu_barrier": (
        "# OSU MPI Barrier Latency Test v5.3\n# Avg Latency(us)\n   7.00\n",
        [("Barrier Latency", None, {"latency_us": 7})],
    ),
    "osu_mbw_mr": (
        "# OSU MPI Multiple Bandwidth / Message Rate Test v7.4\n"
        "# [ pairs: 2 ] [ window size: 64 ]\n"
        "# Size    MB/s    Messages/s\n8   16.00   2000000.25\n",
        [("Multiple Bandwidth / Message Rate", 8, {"msgs_per_s": 2000000.25, "bytes_per_s": 16e6})],
    ),
    "osu_oshm_put_mr": (
        "# OSU OpenSHMEM Put Message Rate Test v7.4\n# Size    Messages/s\n8   5000.00\n",
        [("OpenSHMEM Put Message Rate", 8, {"msgs_per_s": 5000})],
    ),
    "osu_oshm_atomics": (
        "# OSU OpenSHMEM Atomic Test\n# Operation   Million ops/s   Latency (us)\n"
        "shmem_int_add   12.50   0.08\n",
        [("OpenSHMEM Atomic shmem_int_add", None, {"latency_us": 0.08})],
    ),
    "imb": (
        "# Benchmarking Sendrecv \n# #processes = 2 \n"
        "  #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec\n"
        "      64         1000         1.00         3.00         2.00        42.00\n",
        [("Sendrecv 2", 64, {"latency_us": 2, "bytes_per_s": 42e6})],
    ),
    "netpipe": (
        "  0:    1024 bytes     20 times -->    781.25 Mbps in      10.00 usec\n",
        [(None, 1024, {"latency_us": 10, "bytes_per_s": 1024e5})],
    ),
    "netpipe's file": (
        "    1024 781.250000   0.00001000\n",
        [(None, 1024, {"latency_us": 10, "bytes_per_s": 1024e5})],
    ),
    "netpipe 5": (
        "  1: \x1b[32m      8  B\x1b[0m     24999 times -->  \x1b[35m128.000 Mbps\x1b[0m  in  "
        "\x1b[33m500.000 nsecs\x1b[0m\n"
        " 99:   1.024 KB   100 times -->    4.096 Gbps  in    2.000 usecs",
        [
            (None, 8, {"latency_us": 0.5, "bytes_per_s": 16e6}),
            (None, 1024, {"latency_us": 2, "bytes_per_s": 512e6}),
        ],
    ),
    "netpipe 5's file": (
        "     1024     4.096     4.000     4.200    2.00\n",
        [(None, 1024, {"latency_us": 2, "bytes_per_s": 512e6})],
    ),
    "fabtests": (
        f"{FABTESTS}1.5k    10k     29m         0.20s    153.60      10.00       0.10\n",
        [(None, 1536, {"us_per_transfer": 10, "bytes_per_s": 153.6e6})],
    ),
    "fabtests -m": (
        "---\nfi_rdm_tagged_bw -m :\n- { xfer_size: 64, iterations: 10, total: 640, time: 0.1, "
        "MB/sec: 512.000000, usec/xfer: 0.125000, Mxfers/sec: 8.000000 }\n",
        [(None, 64, {"us_per_transfer": 0.125, "bytes_per_s": 512e6})],
    ),
    "ib_write_bw": (
        "      RDMA_Write BW Test\n Number of qps   : 1\t\tTransport type : IB\n"
        " #bytes  #iterations  BW peak[Gb/sec]  BW average[Gb/sec]  MsgRate[Mpps]\n"
        " 2       5000         0.00             0.02   \t\t  1.300000\n",
        [("RDMA_Write BW", 2, {"bytes_per_s": 2.6e6, "msgs_per_s": 1.3e6})],
    ),
    "ib_send_lat": (
        "  Send Latency Test\n #bytes #iterations t_min[usec] t_max[usec] t_typical[usec] "
        "t_avg[usec] t_stdev[usec] 99% percentile[usec] 99.9% percentile[usec] \n"
        " 2  1000  1.10  9.00  1.25  1.30  0.20  2.50  9.00\n",
        [("Send Latency", 2, {"latency_us": 1.25, "latency_p99_us": 2.5})],
    ),
    "nccl": (
        f"# Collective test starting: all_reduce_perf\n{NCCL}"
        "  1024  256  float  sum  -1  20.50  0.05  0.09  0  21.50  0.05  0.08  N/A\n",
        [
            (
                "all_reduce_perf",
                1024,
                {"latency_us": 20.5, "in_place_latency_us": 21.5, "bytes_per_s": 9e7},
            )
        ],
    ),
    "gbench": (
        "Benchmark   Time   CPU   Iterations\n---------\nBM_send/64   250 ns   1.50 us   1000\n"
        "BM_send/64_mean   250 ns   250 ns   3\nBM_send/64_stddev   5 ns   5 ns   3\n",
        [("BM_send/64", None, {"real_time": 0.25, "cpu_time": 1.5})],
    ),
    "json": (
        'starting\n{"size": 8, "gbit": 3, "p99": {"value": 5, "unit": "ms"}, "ok": true}\n',
        [(None, 8, {"gbit": 3, "p99": 5000})],
    ),
    "json in lines": ('[\n  {"size": 1,\n   "wall_s": 2}\n]\n', [(None, 1, {"own_wall_s": 2})]),
    "json in an array": (
        '{"test": "a", "results": [{"size": "4k", "value": 2, "unit": "GiB/s"}]}',
        [("a", 4096, {"bytes_per_s": 2**31})],
    ),
}


def rows_in(text, *metrics, parse=None):
    readings = Program(run="", parse=parse, metrics=[*metrics]).read([text]).readings
    return [
        (one.test, one.size, {metric.name: figure.value for metric, figure in one.figures.items()})
        for one in readings
        if one.figures
    ]


def judged(base, new, *metrics):
    """Judge saved output. Each side is a text, bytes, or a list with one for each file."""
    with tempfile.TemporaryDirectory() as name:
        for side, given in (("base", base), ("new", new)):
            Path(name, side).mkdir()
            for number, one in enumerate(given if isinstance(given, list) else [given]):
                content = one.encode() if isinstance(one, str) else one
                Path(name, side, f"{number:03}").write_bytes(content)
        patterns = {side: [f"{name}/{side}"] for side in ("base", "new")}
        imported.write_run(Path(name, "run"), patterns, Program(run="", metrics=[*metrics]))
        return judge_run(read_run(Path(name, "run")))


def standings(result):
    return {cell.label.removeprefix("output").lstrip(", "): cell.standing for cell in result.cells}


def samples(make, count=16):
    """Call `make` with a factor near 1 for each sample."""
    return [make(1 + (7 * number % 11 - 5) / 1000) for number in range(count)]
