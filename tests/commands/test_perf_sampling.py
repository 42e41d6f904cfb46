"""Whether a node's perf can sample, and whose code the frames that it prints are."""

import os

import pytest

from fabdiff.drivers.native import perf

IN_USER_SPACE = """\
\t            10b0 write (/lib/libc.so.6)
\t            2fe0 vrb_post_send (/lib/libfabric.so.1)
\t            4000 main (/bin/fabdiff-bench)
"""
# This perf records, but refuses the option as releases before 5.10 do.
OLD_PERF = """#!/bin/sh
case "$*" in *--control*)
    printf '  Error: unknown option control\\n\\n Usage:\\n' >&2
    exit 129
esac
"""


def owners_in(sample):
    samples = perf.Samples()
    samples.add([sample])
    # With no offsets in the sample, no node is asked for source lines.
    return [(one.name, one.owner) for one in samples.profile(None, 0).functions]


@pytest.mark.parametrize(
    "path",
    [
        "[kernel.kallsyms]",
        "/usr/lib/debug/boot/vmlinux-6.1.0",
        "/lib/modules/5.14.0/mlx5_core.ko.xz",
        "/lib/modules/6.8.0/ib_uverbs.ko.zst",
        "[mlx5_core]",
        "bpf_prog_2b956549c660136a_filter",
    ],
)
def test_a_frame_at_a_kernel_address_is_the_kernels_whatever_its_file(path):
    assert owners_in(f"\tffffffffc087cbc9 ring_doorbell ({path})\n{IN_USER_SPACE}") == [
        ("vrb_post_send", "library"),
        ("write", "libc"),
        ("ring_doorbell", "kernel"),
    ]


def test_the_address_at_which_unwinding_failed_is_not_the_kernels():
    sample = "\t10b0 write (/lib/libc.so.6)\n\tffffffffffffffff [unknown] ([unknown])\n"
    assert owners_in(sample) == [("write", "libc")]


def test_a_perf_that_cannot_be_switched_on_for_the_window_is_refused(fabdiff, plain, out, tmp_path):
    (old_perf := tmp_path / "perf").write_text(OLD_PERF)
    old_perf.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    message = fabdiff.refuses("hunt", plain, "--profile", "--out", out, env=env)
    assert "(unknown option control). Install perf 5.10" in message
