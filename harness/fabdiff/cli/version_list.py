"""The named versions, as `fabdiff versions list` shows them."""

import msgspec

from fabdiff.base.text import align
from fabdiff.model.version import Version
from fabdiff.versions import registry


def _row(version: Version) -> list[str]:
    settings = [f"{key}={value}" for key, value in version.env.items()]
    settings += [f"API {version.api}"] if version.api else []
    settings += [f"headers of {version.borrowed_headers}"] if version.borrowed_headers else []
    settings += ["own rdma-core"] if version.own_rdma_core else []
    return [version.name, version.release, version.sha256[:12], version.source, ", ".join(settings)]


def render(*, as_json: bool) -> str:
    versions = [registry.load(name) for name in registry.names()]
    if as_json:
        return msgspec.json.format(msgspec.json.encode(versions)).decode()
    if not versions:
        return "No versions yet. To add one: fabdiff versions add NAME SOURCE"
    heading = ["name", "release", "sha256", "source", "settings"]
    return "\n".join(align([heading, *map(_row, versions)]))
