"""What fabdiff knows of each provider without asking libfabric. Other code tests no name."""

import functools
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Provider:
    """The defaults describe a provider that fabdiff has never heard of."""

    name: str

    # A layer such as rxm has these of its core provider.
    drives_a_nic: bool = True
    in_shared_memory: bool = False
    uses_verbs: bool = False  # the tap counts its work, and it has RNR stalls
    needs_ip: bool = False  # on its NIC's port
    needs_vni: bool = False  # one that all nodes of a Slingshot job share
    has_threads: bool = False  # for progress
    cuts_into_packets: bool = False  # the library handles a large message piece by piece
    is_slow_to_connect: bool = False  # some 8 ms for each connection
    takes_made_up_addresses: bool = True

    # Either of these fixes a cell's default endpoint and wait, and must hold in every release.
    is_polled: bool = False  # it has rdm endpoints, and no descriptor to sleep on
    is_connected: bool = False  # it has msg endpoints, and wakes epoll

    has_atomics: bool = True
    is_deprecated: bool = False  # few depend on it, so its failures are told after the others'
    in_surveys: bool = False  # if not, a survey runs it only by name
    folders: tuple[str, ...] = ()  # of libfabric's sources; a patch to one is checked on it

    def under(self, layer: str, *, in_surveys: bool = False, folders: tuple[str, ...] = ()) -> Self:
        return replace(
            self,
            name=f"{self.name};{layer}",
            is_polled=False,
            is_connected=False,
            has_atomics=True,
            in_surveys=in_surveys,
            folders=folders,
        )

    @property
    def core(self) -> str:
        return self.name.partition(";")[0]

    @property
    def is_layered(self) -> bool:
        return "ofi_" in self.name

    @property
    def is_plain_verbs(self) -> bool:
        return self.uses_verbs and self.name == self.core

    @property
    def has_known_defaults(self) -> bool:
        """Say whether its endpoint and wait are known. Any other provider is asked."""
        return self.is_polled or self.is_connected or self.name.endswith(";ofi_rxm")


_on_sockets = functools.partial(Provider, drives_a_nic=False)
_in_memory = functools.partial(Provider, drives_a_nic=False, in_shared_memory=True)

_VERBS = Provider(
    "verbs",
    uses_verbs=True,
    needs_ip=True,
    is_connected=True,
    in_surveys=True,
    folders=("prov/verbs/",),
)
_TCP = _on_sockets(
    "tcp", is_connected=True, has_atomics=False, in_surveys=True, folders=("prov/tcp/",)
)
_UDP = _on_sockets("udp", cuts_into_packets=True)

# A survey takes them in this order.
PROVIDERS = (
    _VERBS,
    _VERBS.under("ofi_rxm", in_surveys=True),
    Provider("efa", in_surveys=True),
    Provider("cxi", needs_vni=True, in_surveys=True),
    Provider("opx", in_surveys=True),
    Provider("psm2", in_surveys=True),
    Provider("lnx", in_surveys=True),
    _in_memory(
        "shm",
        takes_made_up_addresses=False,
        is_polled=True,
        in_surveys=True,
        folders=("prov/shm/",),
    ),
    _TCP,
    _TCP.under("ofi_rxm", in_surveys=True, folders=("prov/rxm/",)),
    _UDP,
    replace(
        _UDP.under("ofi_rxd", in_surveys=True, folders=("prov/rxd/", "prov/udp/")), is_polled=True
    ),
    _on_sockets(
        "sockets",
        is_deprecated=True,
        has_threads=True,
        is_slow_to_connect=True,
        is_connected=True,
        in_surveys=True,
    ),
    _on_sockets("net", is_connected=True),
    # These three are in no survey, since they offer themselves on others' hardware.
    Provider("psm3"),
    Provider("ucx"),
    _in_memory("sm2"),
)
_BY_NAME = {provider.name: provider for provider in PROVIDERS}


def provider_of(name: object) -> Provider:
    """Describe the provider that an axis or a record names, whether or not it is listed."""
    if known := _BY_NAME.get(str(name)):
        return known
    core, _, layers = str(name).partition(";")
    return provider_of(core).under(layers) if layers else Provider(core)
