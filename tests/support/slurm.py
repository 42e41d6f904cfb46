"""A real Slurm with four nodes, inside a network namespace of its own."""

import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.cluster import run
from support.running import wait_for

NODES = ("n1", "n2", "n3", "n4")
_CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool-%n
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/%n.pid
SlurmctldLogFile={directory}/slurmctld.log
SlurmdLogFile={directory}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
{nodes}
PartitionName=rdma Nodes=ALL Default=YES State=UP
"""


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def pretend_slingshot(directory, parameters, controller=""):
    """Put a stand-in for Slurm's Slingshot plug-in in front of the commands in `directory`.

    Each step's own VNI is its process id, and the job's is 7. Requests are noted in `asked`.
    """
    config = (
        f"SlurmctldParameters     = {controller or '(null)'}\n"
        f"SwitchParameters        = {parameters or '(null)'}\n"
        "SwitchType              = switch/hpe_slingshot"
    )
    note = f'for word; do case $word in --network=*) echo "$word" >>{directory}/asked; esac; done'
    first_lines = {
        "scontrol": f'[ "$2" = config ] && exec echo "{config}"',
        "salloc": note,
        "srun": f"""{note}
            granted=",{parameters},$(echo "$*" | grep -o 'network=[^ ]*' | cut -d= -f2-),"
            has() {{ echo "$granted" | grep -Eq ",$1(=all)?,"; }}
            has single_node_vni && export SLINGSHOT_VNIS=$$ &&
                has job_vni && SLINGSHOT_VNIS=$$,7""",
    }
    for name, lines in first_lines.items():
        write_script(directory / name, f"{lines}\n{(directory / name).read_text()}")
    (directory / "asked").touch()


@dataclass
class Slurm:
    directory: Path
    namespace: str

    @property
    def inside(self):
        return [
            "ip",
            "netns",
            "exec",
            self.namespace,
            "env",
            f"SLURM_CONF={self.directory}/slurm.conf",
        ]

    def ask(self, *argv):
        return subprocess.run(
            [*self.inside, *map(str, argv)], capture_output=True, text=True
        ).stdout.strip()

    def write_commands(self, directory):
        """Write Slurm's commands as scripts that work from outside the namespace."""
        directory.mkdir()
        for name in ("salloc", "scontrol", "srun"):
            command = shlex.join([*self.inside, shutil.which(name)])
            write_script(directory / name, f'exec {command} "$@"')

    def jobs(self):
        return self.ask("squeue", "--noheader", "--format=%i").split()

    def logs(self):
        return "".join(path.read_text() for path in self.directory.glob("*.log"))


def _configure(directory):
    cpus = len(os.sched_getaffinity(0))
    # At most sites NodeAddr is a name, and at some a number.
    nodes = "\n".join(
        f"NodeName={name} NodeHostname=localhost Port={7001 + index} "
        f"NodeAddr={'localhost' if index < 2 else '127.0.0.1'} "
        f"CPUs={max(2, cpus)} Features={'roce' if index < 2 else 'ib'}"
        for index, name in enumerate(NODES)
    )
    host = os.uname().nodename.partition(".")[0]
    (directory / "slurm.conf").write_text(
        _CONFIG.format(directory=directory, nodes=nodes, host=host)
    )
    (directory / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    for name in ("state", *(f"spool-{node}" for node in NODES)):
        (directory / name).mkdir()
    (directory / "munge.key").write_bytes(os.urandom(128))
    (directory / "munge.key").chmod(0o600)


@contextmanager
def open_slurm(directory):
    slurm = Slurm(directory, f"fabdiff-{os.getpid()}-slurm")
    _configure(directory)
    files = {
        "socket": "munge.socket",
        "key-file": "munge.key",
        "pid-file": "munge.pid",
        "seed-file": "seed",
    }
    with ExitStack() as stack:

        def start(*argv):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            stack.callback(
                stack.enter_context(subprocess.Popen([*slurm.inside, *argv], **quiet)).terminate
            )

        run("ip", "netns", "add", slurm.namespace)
        stack.callback(run, "ip", "netns", "delete", slurm.namespace)
        run("ip", "-n", slurm.namespace, "link", "set", "lo", "up")
        # Slurm resolves nothing on a machine whose only address is 127.0.0.1.
        run("ip", "-n", slurm.namespace, "address", "add", "127.0.0.2/8", "dev", "lo")
        start(
            "/usr/sbin/munged",
            "--foreground",
            "--force",
            *(f"--{k}={directory / v}" for k, v in files.items()),
        )
        wait_for((directory / "munge.socket").exists)
        start("/usr/sbin/slurmctld", "-D", "-i")
        for node in NODES:
            # Open MPI tells nodes apart by their host names.
            start(
                "unshare",
                "--uts",
                "sh",
                "-c",
                'hostname "$0" && exec /usr/sbin/slurmd -D -N "$0"',
                node,
            )
        try:
            wait_for(lambda: slurm.ask("sinfo", "--noheader", "--format=%D %T") == "4 idle", 40)
        except AssertionError:
            raise AssertionError(slurm.logs()) from None
        stack.callback(lambda: [slurm.ask("scancel", job) for job in slurm.jobs()])
        yield slurm
