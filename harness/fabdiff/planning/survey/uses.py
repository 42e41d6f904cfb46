"""What each kind of user does with libfabric. docs/reference/survey.md has the sources."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fabdiff.model.catalogue import WORKLOADS
from fabdiff.planning.survey.probes import BOTH, SLEEPING, SPINNING


@dataclass(frozen=True)
class Use:
    endpoints: Sequence[str]  # a provider gets every probe on the first of these that it has
    ways: Sequence[str]
    workloads: Collection[str]


USE_BY_NAME = {
    "all": Use(("rdm", "msg"), BOTH, WORKLOADS),
    "mpi": Use(
        ("rdm",),
        (SPINNING,),
        {
            *("tagged-pingpong", "tagged", "duplex", "overlap", "unexpected", "reorder", "backlog"),
            *("incast", "alltoall", "contend", "av", "multirecv"),
            *("read", "write", "atomic", "counter", "regmr"),
        },
    ),
    "rpc": Use(
        ("rdm",),
        BOTH,
        {
            *("multirecv", "pingpong", "stream", "tagged-pingpong", "paced", "idle", "backlog"),
            *("fanin", "incast", "churn", "av", "failover", "contend", "read", "write", "regmr"),
        },
    ),
    "daq": Use(
        ("msg",),
        (SLEEPING,),
        {"stream", "pingpong", "paced", "idle", "overrun", "write", "fanin", "connect", "failover"},
    ),
}
