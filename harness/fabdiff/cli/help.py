"""`--help` for every command: examples first, and then the options under headings."""

from typing import Any

import typer
from typer.core import TyperCommand

from fabdiff.model import settings
from fabdiff.model.catalogue import AXES
from fabdiff.model.flags import flag_of

# By command, what each example is for, and the words after the command's name.
EXAMPLES = {
    "survey": {
        "Can I upgrade from the system's libfabric to 2.6.0?": "system conda:2.6.0",
        "Can I move to the site's newer module?": "module:libfabric/1.22.0 module:libfabric/2.3.1",
        "Try only what MPI does, on two nodes": "old new --for mpi --on ssh:node1,node2",
    },
    "triage": {
        "Find workarounds, releases and reproducers for a survey's findings": "RUN",
        "Find the commit of its second finding": "RUN --finding 2 --repo . --build ~/bin/my-build",
    },
    "compare": {
        "Two releases, with two waits and two sizes": (
            "conda:1.22.0 conda:2.6.0 --wait spin,epoll --size 64,64k"
        ),
        "An uncommitted patch, counted down to the function": (
            "git:.@HEAD . --exact --build ~/bin/my-build"
        ),
        "A program of your own": "old new --run 'mpirun -n 2 osu_latency'",
    },
    "hunt": {
        "Does one start in a hundred collapse?": "system --workload pingpong --starts 500",
        "Does the new version collapse more often?": "old new --provider verbs --on slurm",
    },
    "bisect": {
        "Search a clone's commits": (
            "--repo . --good v1.22.0 --bad main --build ~/bin/my-build --gate msgs_per_s"
        ),
        "Follow up the worst regression of a run": "--from RUN --repo . --build ~/bin/my-build",
        "Search installed versions": "--versions a,b,c,d --workload pingpong",
    },
    "report": {
        "A page to read in a browser": "RUN --format html --out report.html",
        "A mail for a public list": "RUN --format mail --out report.eml",
        "Judge output that you already have": "--base 'old-*.txt' --new 'new-*.txt'",
    },
    "history": {
        "What changed over the nights, and when?": "nights",
        "One cell's figures, night by night": "nights --cell 'stream epoll 64'",
    },
    "accept": {
        "Live with a regression for six weeks, unless it passes 30%": (
            "nights --cell 'stream epoll 64' --ceiling 30% --until 6w --reason 'reported upstream'"
        ),
        "What is accepted, and until when?": "nights --list",
    },
    "prune": {
        "How much would it free?": "nights --dry-run",
        "Keep only the last two weeks whole": "nights --keep 14",
    },
    "nightly": {
        "Build the main branch each night, and compare it with a release": (
            "--dir nights --baseline conda:2.6.0 --tonight git:.@main --build ~/bin/my-build"
        ),
        "Measure a prefix that another job fills": (
            "--dir nights --baseline system --tonight /opt/libfabric --config quick"
        ),
    },
    "doctor": {
        "Can these two nodes run verbs?": "--provider verbs --on ssh:node1,node2",
        "Why does fi_getinfo refuse my application's hints?": "system --hints hints.toml",
    },
    "exec": {
        "List the providers of a release": "conda:2.6.0 -- fi_info -l",
        "Run your program once on a named version": "new -- mpirun -n 2 ./program",
    },
    "versions add": {
        "Name a package": "new conda:2.6.0",
        "Name the same library with another setting": "small new --env FI_TCP_TX_SIZE=64",
        "Name a commit": "main git:.@main --build ~/bin/my-build",
    },
}


def _flags(*concerns: object) -> list[str]:
    return [flag_of(name) for concern in concerns for name in settings.declared_in(concern)]


# A flag stands under the first heading that lists it, or else under the command's own "Options".
GROUPS = {
    "Traffic (each combination of values is one cell)": [
        *("--config", "--set", "--hints"),
        *map(flag_of, AXES),
    ],
    "Your own program": _flags(settings.ProgramSettings),
    "What counts as a regression": ["--strict", *_flags(settings.JudgingSettings)],
    "When to stop": _flags(settings.LimitSettings),
    "How to measure": _flags(settings.TrialSettings),
    "Where to run": _flags(settings.NodeSettings, settings.PlacementSettings),
    "Hardware counters and PCIe": _flags(settings.MeterSettings),
}
# These take the place of GROUPS, for a command whose flags mean something else.
OWN_GROUPS = {
    "report": {
        "Mail": ["--to", "--from", "--max-size", "--text-only"],
        "Charts": ["--charts", "--image-format", "--plots"],
        "A program's saved output": ["--base", "--new", "--names", "--parse", "--metric"],
    },
    "doctor": {"Where to run": GROUPS["Where to run"]},
    "history": {},
    "accept": {},
}


def _name_of(ctx: Any) -> str:
    return str(ctx.command_path.partition(" ")[2])


# Typer's releases differ in where they keep Click's classes, so its objects are typed as Any.
class _Command(TyperCommand):
    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        super().format_help_text(ctx, formatter)
        if examples := EXAMPLES.get(_name_of(ctx)):
            with formatter.section("Examples"):
                for purpose, words in examples.items():
                    formatter.write(f"  # {purpose}\n  {ctx.command_path} {words}\n")

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = OWN_GROUPS.get(_name_of(ctx), GROUPS)
        rows: dict[str, list[tuple[str, str]]] = {h: [] for h in ("Arguments", "Options", *groups)}
        for parameter in self.get_params(ctx):
            own = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = next((h for h, flags in groups.items() if parameter.opts[0] in flags), own)
            rows[heading] += filter(None, [parameter.get_help_record(ctx)])
        for heading in filter(rows.__getitem__, rows):
            with formatter.section(heading):
                formatter.write_dl(rows[heading])


def apply_to(app: typer.Typer) -> None:
    """Give this help to every command that has been added to `app` or to its groups."""
    for command in app.registered_commands:
        command.cls = _Command
    for group in app.registered_groups:
        if group.typer_instance:
            apply_to(group.typer_instance)
