"""`--on slurm`: inside the current allocation, or in one of our own."""

import dataclasses
import functools
import os
import re
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fabdiff.base.errors import FabdiffError, UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.base.text import last_lines
from fabdiff.base.units import format_rough_time
from fabdiff.model.providers import provider_of
from fabdiff.model.settings import NodeSettings
from fabdiff.model.testbed import TestbedSpec
from fabdiff.nodes.agent import Node, NodeCommand
from fabdiff.nodes.launchers import slingshot, slurm_job
from fabdiff.nodes.launchers.bootstrap import bootstrap, fixes_for_a_mismatch
from fabdiff.nodes.launchers.launcher import Launcher

# This command holds the allocation until its input ends, so the job ends however fabdiff does.
# salloc is not signalled: a signal that arrives as its command ends can leave it spinning for ever.
_HOLD = 'echo "$SLURM_JOB_ID $SLURM_JOB_NODELIST $SLURM_JOB_CPUS_PER_NODE"; exec cat'
_RUN_INSIDE = (
    "Install and run fabdiff inside a job, as with sbatch, with a FABDIFF_HOME for those nodes."
)
# srun reads a hundred options from its environment, and each release adds some. Many would shrink
# the agent's step or alter its streams, so srun gets only the variables that are known to be safe.
_SRUN_READS = re.compile(r"(SLURM|SRUN)_.*|SLURMD_DEBUG")
_SRUN_KEEPS = re.compile(
    r"SLURM_(CONF.*|JWT|SACK_.*|CLUSTERS|CLUSTER_NAME|WORKING_CLUSTER|STEPMGR"  # how to reach Slurm
    r"|JOB_?ID|JOB_.*|HET_SIZE|ACCOUNT|PARTITION|QOS|RESERVATION|WCKEY"  # which job this is
    r"|SPANK_.*|NETWORK|CPU_FREQ_REQ)"  # the site's plug-ins, and the hardware's settings
)
# The user's other SALLOC_* variables shape the job. These would cut its wait, CPUs or life short.
_NOT_FOR_SALLOC = ("SALLOC_IMMEDIATE", "SALLOC_OVERCOMMIT", "SALLOC_SIGNAL")


def _hosts(node_list: str) -> list[str]:
    return output_of(
        ["scontrol", "show", "hostnames", node_list], problem="cannot list the job's nodes"
    ).split()


def _withheld_from_srun() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if _SRUN_READS.fullmatch(name) and not _SRUN_KEEPS.fullmatch(name)
    }


def _step(job: str, host: str, vnis: list[str], of_job: dict[str, str]) -> NodeCommand:
    remote, agent = bootstrap()
    argv = [
        *("srun", f"--jobid={job}", f"--nodelist={host}", "--nodes=1", "--ntasks=1", "--quiet"),
        # The step gets all of the job's CPUs, since ranks pin themselves, and unbuffered output.
        *("--whole", "--overlap", "--cpu-bind=none", "--mpi=none", "--unbuffered"),
        *slingshot.network_option(vnis, "SLURM_NETWORK"),
        # By default Slurm would copy this machine's soft limits, such as that on locked memory.
        *("--propagate=NONE", *remote),
    ]
    fix = f"Check that `srun -w {host} true` works, and that programs may run from $TMPDIR there."
    return NodeCommand(
        host,
        argv,
        first_input=agent,
        patience=120,
        fix=fix,
        fix_by_symptom=fixes_for_a_mismatch(host, _RUN_INSIDE),
        far=True,
        withheld=_withheld_from_srun(),
        as_in_the_job=functools.partial(slurm_job.environment, of_job),
    )


def _request(partition: str, spec: NodeSettings, vnis: list[str]) -> list[str]:
    options = {
        "nodes": spec.nodes,
        "partition": partition,
        "constraint": spec.constraint,
        "account": spec.account,
        "time": spec.time_limit and max(1, round(spec.time_limit / 60)),
    }
    return [
        *("salloc", "--job-name=fabdiff", "--no-bell", "--ntasks-per-node=1"),
        *(f"--{name}={value}" for name, value in options.items() if value),
        "--exclusive" if spec.exclusive else "--cpus-per-task=2",
        *slingshot.network_option(vnis, "SALLOC_NETWORK"),
        *("sh", "-c", _HOLD),
    ]


@contextmanager
def _own_allocation(partition: str, spec: NodeSettings, vnis: list[str]) -> Iterator[list[str]]:
    """Hold a new allocation, and yield its job id, node list and CPUs per node."""
    with tempfile.TemporaryFile() as log:
        salloc = subprocess.Popen(
            _request(partition, spec, vnis),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={k: v for k, v in os.environ.items() if k not in _NOT_FOR_SALLOC},
            start_new_session=True,
        )
        assert salloc.stdin and salloc.stdout
        granted: list[bytes] = []
        try:
            if not select.select([salloc.stdout], [], [], spec.queue)[0]:
                waited = format_rough_time(spec.queue)
                raise FabdiffError(
                    f"Slurm gave no nodes in {waited}. Try later, or a longer --queue."
                )
            if len(granted := salloc.stdout.readline().split()) != 3:
                words = last_lines(os.pread(log.fileno(), 2**16, 0))
                raise UsageError(f"Slurm refused the job: {words}\nSee `sinfo`, and check --nodes.")
            yield [word.decode() for word in granted]
        finally:
            salloc.stdin.close()
            salloc.stdout.close()
            if not granted:
                salloc.terminate()  # While it waits in the queue, this withdraws the job.
            with suppress(subprocess.TimeoutExpired):
                salloc.wait(timeout=10)
            salloc.kill()
            salloc.wait()


def _node_address(node: Node) -> str:
    shown = output_of(
        ["scontrol", "show", "node", node.name], problem=f"cannot look up {node.name}"
    )
    found = re.search(r"\bNodeAddr=(\S+)", shown)
    return found[1] if found else node.name


def launcher(partition: str, spec: TestbedSpec) -> Launcher:
    if not shutil.which("srun"):
        raise UsageError("--on slurm needs srun and salloc. Run fabdiff on a login node.")
    job, node_list = os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_JOB_NODELIST")

    @contextmanager
    def commands(ranks: int) -> Iterator[list[NodeCommand]]:
        vnis = slingshot.vni_requests(
            in_a_job=bool(job and node_list), runs_programs=bool(spec.programs)
        )
        if job and node_list:
            of_job = slurm_job.submitters_variables()
            yield [_step(job, host, vnis, of_job) for host in _hosts(node_list)[: spec.nodes]]
            return
        wanted = dataclasses.replace(spec, nodes=spec.nodes or ranks)
        with _own_allocation(partition, wanted, vnis) as (own_job, own_nodes, cpus):
            hosts = _hosts(own_nodes)
            of_job = slurm_job.variables_of_our_own(own_nodes, len(hosts), cpus)
            yield [_step(own_job, host, vnis, of_job) for host in hosts]

    needs_vni = any(provider_of(name).needs_vni for name in spec.providers)
    return Launcher(
        commands,
        control_address=_node_address,
        prepare=lambda nodes: slingshot.put_shared_vni_first(nodes, is_needed=needs_vni),
        copies_files=True,
        renewable=not job,
    )
