"""Giving Slurm's single-node steps one Slingshot VNI, without which cxi cannot connect them.

Slurm gives such a step a VNI of its own only with single_node_vni. With job_vni as well, it adds
a second that all of the job's steps share. See its src/plugins/switch/hpe_slingshot/config.c.
"""

import logging
import os
import re
from collections.abc import Sequence

from fabdiff.base.errors import UsageError
from fabdiff.base.subprocesses import output_of
from fabdiff.nodes.agent import Node

_NEEDED = ("single_node_vni", "job_vni")
_VNIS = "SLINGSHOT_VNIS"


def _slurm_config() -> dict[str, str]:
    try:
        shown = output_of(["scontrol", "show", "config"], problem="cannot read Slurm's settings")
    except UsageError:
        return {}  # Most runs need no VNI, and salloc or srun will say if Slurm is down.
    return dict(re.findall(r"^(\w+) *= *(.*)$", shown.lower(), re.MULTILINE))


def vni_requests(*, in_a_job: bool, runs_programs: bool) -> list[str]:
    """List what to ask of --network. Slurm refuses a step that asks for what the site forbids."""
    config = _slurm_config()
    if "hpe_slingshot" not in config.get("switchtype", ""):
        return []
    parameters = (word.partition("=") for word in config.get("switchparameters", "").split(","))
    granted_to = {name.strip(): value.strip() or "all" for name, _, value in parameters}
    # With VNIs of their own and none to share, steps would lose even the default service's.
    if any(granted_to.get(name) not in ("all", "user") for name in _NEEDED):
        return []
    # A step manager has only the VNIs that its job asked for: one a node, and the job's. Our steps
    # could find too few in the user's job, and in ours would leave none for a program's srun.
    if in_a_job and "SLURM_STEPMGR" in os.environ:
        return []
    if not in_a_job and runs_programs and "enable_stepmgr" in config.get("slurmctldparameters", ""):
        return []
    # What all steps get is not asked for, since Slurm 22.05 knows neither word in --network.
    return [name for name in _NEEDED if granted_to[name] == "user"]


def network_option(requests: Sequence[str], variable: str) -> list[str]:
    """Give --network, with the words of the variable that it overrides."""
    words = dict.fromkeys(filter(None, [*os.environ.get(variable, "").split(","), *requests]))
    return [f"--network={','.join(words)}"] if requests else []


def put_shared_vni_first(nodes: Sequence[Node], *, is_needed: bool) -> None:
    """Reorder each node's VNIs, since cxi uses only the first, which is the step's own."""
    lists = [node.environment.get(_VNIS, "").split(",") for node in nodes]
    shared = next((vni for vni in lists[0] if vni and all(vni in one for one in lists)), None)
    if shared:
        for node, vnis in zip(nodes, lists, strict=True):
            node.environment[_VNIS] = ",".join(dict.fromkeys([shared, *vnis]))
    elif is_needed and len(nodes) > 1:
        logging.getLogger("fabdiff").warning(
            "the nodes' job steps share no VNI, so cxi may fail to connect. Slurm's "
            "SwitchParameters must allow single_node_vni and job_vni, and a job of your own may "
            "need --network=single_node_vni,job_vni."
        )
