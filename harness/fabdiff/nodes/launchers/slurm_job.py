"""What a user's mpirun or srun is told of a Slurm job. It starts inside the agent's own step."""

import os
import re
from collections.abc import Mapping

# These say which task of which step a process is.
_OF_A_TASK = (
    r"SLURM_(STEP_.*|STEPID|TASK_PID|(PROC|LOCAL|NODE)ID|GTIDS|SRUN_.*|LAUNCH_.*|TOPOLOGY_.*"
    r"|CPU_BIND_.*|CPUS_ON_NODE)"
)
# The agent's step, of one task on one node, also sets these.
_OF_OUR_STEP = (
    r"SLURM_(N(TASKS|PROCS|TASKS_PER_NODE)|CPU_BIND|MPI_TYPE|UNBUFFEREDIO|WHOLE|DISTRIBUTION|QUIET)"
)
# Each node keeps its own values of these.
_OF_A_NODE = r"SLURM_CONF"
# Hydra deals any number of ranks round nodes of one task each. Open MPI needs these to do so.
_OPEN_MPI_BY_NODE = {
    "OMPI_MCA_ras_slurm_use_entire_allocation": "1",
    "PRTE_MCA_ras_slurm_use_entire_allocation": "1",
    "OMPI_MCA_rmaps_base_mapping_policy": "node",
    "PRTE_MCA_rmaps_default_mapping_policy": "node",
}


def submitters_variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("SLURM_") and not re.fullmatch(f"{_OF_A_TASK}|{_OF_A_NODE}", name)
    }


def variables_of_our_own(node_list: str, count: int, cpus: str) -> dict[str, str]:
    """Describe a job that fabdiff asked for, so that any launcher spreads its ranks over it."""
    unset = {name: value for name, value in _OPEN_MPI_BY_NODE.items() if name not in os.environ}
    # Hydra stays on its own node unless it finds both names of the list and of the count.
    shape = {
        **dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), node_list),
        **dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), str(count)),
        "SLURM_TASKS_PER_NODE": f"1(x{count})",
        "SLURM_JOB_CPUS_PER_NODE": cpus,
    }
    return submitters_variables() | unset | shape


def environment(of_job: Mapping[str, str], of_step: Mapping[str, str]) -> dict[str, str]:
    """Put the job's variables in the step's place. Further steps may share the agent's CPUs."""
    kept = {k: v for k, v in of_step.items() if not re.fullmatch(f"{_OF_A_TASK}|{_OF_OUR_STEP}", k)}
    return {**kept, **of_job, "SLURM_OVERLAP": "1"}
