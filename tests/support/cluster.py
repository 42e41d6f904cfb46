"""Two nodes on one machine: network namespaces, each with a real sshd."""

import json
import os
import shlex
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.running import wait_for

NODES = ("node-a", "node-b")
CONTROL = {"node-a": "10.77.1.1", "node-b": "10.77.1.2"}
FABRIC = {"node-a": "10.77.2.1", "node-b": "10.77.2.2"}
# With one boot id, the nodes count as one machine. No name is looked up beyond the hosts file.
OWN_FILES = {
    "/proc/sys/kernel/random/boot_id": "one machine\n",
    "/etc/hosts": "127.0.0.1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
}


def run(*argv):
    return subprocess.run(list(map(str, argv)), check=True, capture_output=True).stdout


@dataclass
class Cluster:
    """node-a shares all files with the harness. node-b sees none of those in `hidden`."""

    directory: Path
    hidden: Path

    def namespace(self, node):
        return f"fabdiff-{os.getpid()}-{node}"

    def inside(self, node):
        return ["ip", "netns", "exec", self.namespace(node)]

    def ip(self, node, *arguments):
        return run("ip", "-n", self.namespace(node), *arguments)

    def log(self, node):
        return (self.directory / f"{node}.log").read_text()

    def scratch(self, node):
        return self.directory / f"tmp-{node}"

    def own_file(self, node, name):
        """Give the node's own copy of one of OWN_FILES, which a test may rewrite."""
        return self.directory / f"{node}.{name}"

    def with_own_files(self, node):
        """Give a command that mounts the node's own files, and then runs its arguments."""
        mounts = []
        for path, text in OWN_FILES.items():
            (copy := self.own_file(node, Path(path).name)).write_text(text)
            mounts.append(shlex.join(["mount", "--bind", str(copy), path]))
        return ["sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]

    @property
    def ssh(self):
        return shlex.join(["ssh", "-F", str(self.directory / "ssh_config")])

    def wire(self):
        for link, addresses in (("control", CONTROL), ("fabric", FABRIC)):
            far_end = ("peer", "name", link, "netns", self.namespace(NODES[1]))
            self.ip(NODES[0], "link", "add", link, "type", "veth", *far_end)
            for node in NODES:
                self.ip(node, "address", "add", f"{addresses[node]}/24", "dev", link)
                self.ip(node, "link", "set", link, "up")
                self.ip(node, "link", "set", "lo", "up")
        # The kernel may take a second to call a link running. Until then, libfabric passes it over.
        wait_for(lambda: all(self.running_links(node) >= {"control", "fabric"} for node in NODES))

    def running_links(self, node):
        links = json.loads(self.ip(node, "-json", "link", "show"))
        return {link["ifname"] for link in links if link["operstate"] == "UP"}

    def make_keys(self):
        for name in ("host_key", "user_key"):
            run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", self.directory / name)
        known = self.directory / "known_hosts"
        known.write_text("* " + (self.directory / "host_key.pub").read_text())
        hosts = "".join(f"Host {node}\n HostName {CONTROL[node]}\n" for node in NODES)
        (self.directory / "ssh_config").write_text(
            f"{hosts}Host *\n IdentityFile {self.directory}/user_key\n UserKnownHostsFile {known}\n"
        )

    def start_sshd(self, node):
        self.scratch(node).mkdir(exist_ok=True)
        log = self.directory / f"{node}.log"
        log.write_text("")
        options = {
            "ListenAddress": CONTROL[node],
            "HostKey": self.directory / "host_key",
            "AuthorizedKeysFile": self.directory / "user_key.pub",
            "StrictModes": "no",
            "UsePAM": "yes",  # without it, sshd refuses an account whose password is locked
            "PidFile": "none",
            # HOME keeps the real account's start-up files out of it.
            "SetEnv": f"TMPDIR={self.scratch(node)} HOME={self.directory} FI_INHERITED=1 "
            f"FABDIFF_LOCK={self.directory}/{node}.lock",
        }
        sshd = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-E", log]
        sshd += [f"-o{key}={value}" for key, value in options.items()]
        hide = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.hidden]
        setup = [*self.with_own_files(node), *(hide if node == NODES[1] else [])]
        process = subprocess.Popen([*self.inside(node), *setup, *sshd])
        wait_for(lambda: "Server listening" in self.log(node) or process.poll() is not None)
        assert process.poll() is None, self.log(node)
        return process


@contextmanager
def open_cluster(directory, hidden):
    cluster = Cluster(directory, hidden)
    Path("/run/sshd").mkdir(exist_ok=True)
    # A chatty login script must not confuse the harness.
    (directory / ".bashrc").write_text("printf 'Welcome to the cluster'\n")
    with ExitStack() as stack:
        for node in NODES:
            run("ip", "netns", "add", cluster.namespace(node))
            stack.callback(run, "ip", "netns", "delete", cluster.namespace(node))
        cluster.wire()
        cluster.make_keys()
        cluster.daemons = {node: stack.enter_context(cluster.start_sshd(node)) for node in NODES}
        for daemon in cluster.daemons.values():
            stack.callback(daemon.terminate)
        yield cluster
