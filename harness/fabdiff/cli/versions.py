"""`fabdiff versions`."""

from pathlib import Path
from typing import Annotated

import typer

from fabdiff.base.errors import UsageError
from fabdiff.commands.options import Json, version_names
from fabdiff.model.version import Spec, parse_env

app = typer.Typer(help="Name the libfabric installs to compare.", no_args_is_help=True)


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="Letters, digits and . _ + -")],
    source: Annotated[
        str,
        typer.Argument(
            help="system, a prefix, module:libfabric/1.22.0, conda:1.22.0, debian:bullseye, "
            "another NAME, or sources."
        ),
    ],
    env: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="A variable to set for its ranks.")
    ] = None,
    api: Annotated[str | None, typer.Option(metavar="1.4", help="Ask for this older API.")] = None,
    own_rdma_core: Annotated[
        bool,
        typer.Option("--own-rdma-core", help="Use the install's rdma-core instead of the node's."),
    ] = False,
    command: Annotated[
        str | None,
        typer.Option(
            "--build",
            metavar="CMD",
            help="Builds git:DIR@REF, a directory or a tarball into $PREFIX.",
        ),
    ] = None,
) -> None:
    """Pin an install under a name, and build the benchmark for it."""
    from fabdiff.versions import benchmark, registry, sources

    spec = Spec(source, parse_env(env or ()), api, own_rdma_core, command)
    taken = UsageError(
        f'version "{name}" exists, and is something else. '
        f"Choose another name, or first run `fabdiff versions remove {name}`."
    )
    existing = registry.load(name) if name in registry.names() else None
    if existing and command is not None and not sources.could_build(existing, spec):
        raise taken
    version = sources.resolve(name, spec)
    is_rebuilt = existing is not None and not existing.is_pinned_as(version)
    if is_rebuilt and command is None:
        raise taken
    benchmark.directory_of(version)
    registry.save(version)
    print(f"{name}: libfabric {version.release}, sha256 {version.sha256[:12]}")
    if is_rebuilt:
        print("It was built again, with the scripts, compiler and variables as they are now.")
    if version.plugins:
        print(f"Its provider plug-ins are used and pinned too: {', '.join(version.plugins)}.")
    if version.borrowed_headers:
        print(f"It has no headers, so the benchmark is built against {version.borrowed_headers}'s.")


@app.command("list")
def list_versions(as_json: Json = False) -> None:
    """List the named versions."""
    from fabdiff.cli.version_list import render

    print(render(as_json=as_json))


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="As listed.", autocompletion=version_names)],
) -> None:
    """Forget a name. The install and past results stay."""
    from fabdiff.versions import registry

    registry.remove(name)


@app.command()
def lock(
    config: Annotated[Path, typer.Argument(help="A config with [versions.NAME] tables.")],
    update: Annotated[bool, typer.Option("--update", help="Pin them all afresh.")] = False,
) -> None:
    """Resolve a config's versions, and pin them in the lock file beside it."""
    from fabdiff.store.config import load_config
    from fabdiff.versions.lock import lock_path, resolve_listed

    if not (specs := load_config(config).versions):
        raise UsageError(f"{config} lists no versions. Add a [versions.NAME] table with a source.")
    for name, version in resolve_listed(config, specs, specs, update=update).items():
        print(f"{name}: libfabric {version.release}, {version.origin}")
    print(f"Pinned in {lock_path(config)}.")
