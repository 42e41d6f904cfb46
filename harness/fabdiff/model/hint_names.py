"""The names that hints can hold in libfabric 1.4 to 2.6, as its fi_tostr() prints them."""

from difflib import get_close_matches


def _named(prefix: str, words: str) -> list[str]:
    return [f"FI_{prefix}{word}" for word in words.split()]


_LASTING = {
    *_named("", "MSG RMA TAGGED ATOMIC COLLECTIVE MULTICAST READ WRITE RECV SEND REMOTE_READ"),
    *_named("", "REMOTE_WRITE MULTI_RECV REMOTE_CQ_DATA MORE PEEK CLAIM DISCARD TRIGGER FENCE"),
    *_named("", "COMPLETION INJECT INJECT_COMPLETE TRANSMIT_COMPLETE DELIVERY_COMPLETE AFFINITY"),
    *_named("", "MATCH_COMPLETE RMA_EVENT RMA_PMEM SOURCE SOURCE_ERR NAMED_RX_CTX DIRECTED_RECV"),
    *_named("", "LOCAL_COMM REMOTE_COMM SHARED_AV HMEM PEER CONTEXT CONTEXT2 MSG_PREFIX ASYNC_IOV"),
    *_named("", "RX_CQ_DATA FORMAT_UNSPEC SOCKADDR SOCKADDR_IN SOCKADDR_IN6 SOCKADDR_IB"),
    *_named("", "SOCKADDR_IP"),
    *_named("ADDR_", "PSMX2 PSMX3 MLX STR IB_UD EFA OPX CXI UCX"),
    *_named("AV_", "UNSPEC MAP TABLE USER_ID"),
    *_named("EP_", "UNSPEC MSG DGRAM RDM"),
    *_named("MR_", "LOCAL RAW VIRT_ADDR ALLOCATED PROV_KEY MMU_NOTIFY RMA_EVENT ENDPOINT HMEM"),
    *_named("MR_", "COLLECTIVE UNSPEC"),
    *_named("ORDER_", "RAR RAW RAS WAR WAW WAS SAR SAW SAS RMA_RAR RMA_RAW RMA_WAR RMA_WAW"),
    *_named("ORDER_", "ATOMIC_RAR ATOMIC_RAW ATOMIC_WAR ATOMIC_WAW"),
    *_named("PROGRESS_", "UNSPEC AUTO MANUAL CONTROL_UNIFIED"),
    *_named("PROTO_", "UNSPEC RDMA_CM_IB_RC RDMA_CM_IB_XRC IWARP IWARP_RDM IB_UD IB_RDM UDP RXM"),
    *_named("PROTO_", "SOCK_TCP RXM_TCP RXD PSMX2 PSMX3 MLX NETWORKDIRECT SHM SM2 EFA OPX XNET"),
    *_named("PROTO_", "CXI CXI_RNR UCX LPP LNX"),
    *_named("RM_", "UNSPEC DISABLED ENABLED"),
    *_named("THREAD_", "UNSPEC SAFE DOMAIN COMPLETION"),
}
_BY_LAST_RELEASE = {
    "1.4": "PROTO_MXM",
    "1.18": "ADDR_PSMX PROTO_PSMX",
    "1.20": "ADDR_GNI PROTO_GNI ADDR_BGQ EP_SOCK_STREAM EP_SOCK_DGRAM NOTIFY_FLAGS_ONLY "
    "RESTRICTED_COMP VARIABLE_MSG PROTO_RSTREAM",
    "1.22": "THREAD_FID THREAD_ENDPOINT LOCAL_MR MR_BASIC MR_SCALABLE ORDER_DATA BUFFERED_RECV",
}
_DROPPED = {name: last for last, words in _BY_LAST_RELEASE.items() for name in _named("", words)}


def is_known(name: str) -> bool:
    return name.upper() in _LASTING or name.upper() in _DROPPED


def advice_on(name: str) -> str:
    """Say what to do about a name that some libfabric refused for a field."""
    name = name.upper()
    if last := _DROPPED.get(name):
        return f"libfabric dropped {name} after {last}; remove it, or use a release that has it"
    if name in _LASTING:
        return f"{name} is spelled right, but came with a later release or is for another field"
    close = get_close_matches(name, [*sorted(_LASTING), *_DROPPED], n=1)
    guess = f"; did you mean {close[0]}?" if close else "; check its spelling"
    return f"no release from 1.4 to 2.6 has {name}{guess}"
