"""The one numeric address at which the server listens, and to which its clients connect."""

import ipaddress

from fabdiff.base.errors import UsageError
from fabdiff.base.text import last_lines
from fabdiff.nodes.agent import Node
from fabdiff.nodes.placement import Placement, machine_of

_FIX = "Give --control-address the server's IP address, or an interface of the server such as eth0."


def _is_numeric(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _addresses(name: str, server: Node, client: Node) -> list[str]:
    if _is_numeric(name):
        return [name]
    if not (interface := server.run([server.agent_path, "--address", name])).returncode:
        return interface.new_lines()
    # The client resolves the name, since many systems give their own name as 127.0.1.1.
    if (host := client.run([client.agent_path, "--resolve", name])).returncode:
        raise UsageError(
            f'{client.name} cannot resolve the server\'s name "{name}": '
            f"{last_lines(host.errors)}. {_FIX}"
        )
    return host.new_lines()


def resolve_control_address(name: str, server: Placement, clients: list[Placement]) -> str:
    """Turn an address, an interface of the server, or a host name into an address."""
    far = [client for client in clients if machine_of(client.sysfs) != machine_of(server.sysfs)]
    client = (far or clients)[0].node
    found = _addresses(name, server.node, client)
    outward = [address for address in found if not ipaddress.ip_address(address).is_loopback]
    if far and not outward:
        named = name if name == found[0] else f'"{name}" ({found[0]})'
        raise UsageError(
            f"{client.name} cannot reach the server on {server.node.name} at {named}, "
            f"which is a loopback address. {_FIX}"
        )
    return (outward or found)[0]
