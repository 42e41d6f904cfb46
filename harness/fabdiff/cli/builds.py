"""`fabdiff builds`."""

import typer

from fabdiff.base.text import plural
from fabdiff.base.units import format_rough_time

app = typer.Typer(help="The cache of what your build commands installed.", no_args_is_help=True)


@app.command("list")
def list_builds() -> None:
    """List the builds, the oldest first. Each directory holds its build.log."""
    from fabdiff.base.text import align
    from fabdiff.versions import builds

    rows = [["date", "source", "took", "directory"]]
    for place, record in builds.listing().items():
        took = "failed" if record.seconds is None else format_rough_time(record.seconds)
        date = f"{builds.date_of(place):%Y-%m-%d %H:%M}"
        rows.append([date, record.describe_source(), took, str(place)])
    print("\n".join(align(rows)) if rows[1:] else "No builds yet.")


@app.command()
def prune() -> None:
    """Delete the builds that no named version uses."""
    from fabdiff.versions import builds

    print(f"Deleted {plural(builds.prune(), 'build')}.")
