"""What each kind of user does with libfabric. docs/reference/survey.md has the sources."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fabdiff.model.catalogue import WORKLOADS
from fabdiff.planning.survey.probes import BOTH, SLEEPING, SPINNING


@dataclass(frozen=True)
class Use:
    endpoints: Sequence[str]  # a provider gets every probe on the first of these that it has
    ways: Sequence[str]
    workloads: Collection[str]
    hints: Mapping[str, str] = field(default_factory=dict)  # typical ones, for fi_getinfo
    has_one_version: bool = False  # all its ranks start together, from one install


USE_BY_NAME = {
    "all": Use(("rdm", "msg"), BOTH, WORKLOADS),
    "mpi": Use(
        ("rdm",),
        (SPINNING,),
        {
            *("tagged-pingpong", "tagged", "duplex", "overlap", "unexpected", "reorder", "backlog"),
            *("incast", "alltoall", "contend", "av", "multirecv"),
            *("read", "write", "atomic", "counter", "regmr", "scenario"),
        },
        {
            "caps": "FI_MSG,FI_TAGGED,FI_RMA,FI_DIRECTED_RECV",
            "tx_attr.msg_order": "FI_ORDER_SAS",
            "rx_attr.msg_order": "FI_ORDER_SAS",
            "domain_attr.threading": "FI_THREAD_DOMAIN",
            "domain_attr.cq_data_size": "4",
        },
        has_one_version=True,
    ),
    "rpc": Use(
        ("rdm",),
        BOTH,
        {
            *("multirecv", "pingpong", "stream", "tagged-pingpong", "paced", "idle", "backlog"),
            *("fanin", "incast", "churn", "av", "failover", "contend", "read", "write", "regmr"),
            "scenario",
        },
        {
            "caps": "FI_MSG,FI_TAGGED,FI_RMA,FI_MULTI_RECV",
            "domain_attr.threading": "FI_THREAD_SAFE",
        },
    ),
    "daq": Use(
        ("msg",),
        (SLEEPING,),
        {
            *("stream", "pingpong", "paced", "idle", "overrun", "write", "fanin", "connect"),
            *("failover", "scenario"),
        },
        {"caps": "FI_MSG,FI_RMA"},
    ),
}
