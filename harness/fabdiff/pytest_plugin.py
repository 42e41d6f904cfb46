"""`pytest --fabdiff CONFIG`: each cell of a matrix as a test.

pytest loads this in every project that has fabdiff installed, so the rest is imported late.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from fabdiff.base.errors import ExitCode, FabdiffError, UsageError

if TYPE_CHECKING:
    from fabdiff.commands.on_demand import OnDemandRun
    from fabdiff.model.cells import Cell

_RUN = pytest.StashKey["OnDemandRun"]()
_CONFIG = pytest.StashKey[Path]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fabdiff", "comparing libfabric versions")
    group.addoption(
        "--fabdiff", metavar="CONFIG", help="collect each cell of this matrix as a test"
    )
    group.addoption(
        "--fabdiff-versions", metavar="BASE,NEW", help="default: those that the config lists"
    )
    group.addoption("--fabdiff-on", metavar="WHERE", help="default: the config's, or local")
    group.addoption("--fabdiff-out", metavar="DIR", type=Path, help="default: in results/")
    group.addoption(
        "--fabdiff-resume", action="store_true", help="go on with the run in --fabdiff-out"
    )
    group.addoption("--fabdiff-strict", action="store_true", help="a bounded cell fails too")


def _prepare(config: pytest.Config, path: Path) -> "OnDemandRun":

    from fabdiff.commands.on_demand import OnDemandRun
    from fabdiff.planning.planner import plan
    from fabdiff.runner.session import default_directory
    from fabdiff.store.config import load_config

    option, settings = config.option, load_config(path)
    names = (
        option.fabdiff_versions.split(",") if option.fabdiff_versions else list(settings.versions)
    )
    if len(names) < 2:
        raise UsageError(
            f"{path} lists no two versions. Add them, or give --fabdiff-versions BASE,NEW."
        )
    if getattr(option, "numprocesses", None):
        raise UsageError("cells measured at once would disturb each other. Leave out -n.")
    planner = plan(names, settings.replace(on=option.fabdiff_on or settings.on))
    out = (option.fabdiff_out or default_directory(*names)).absolute()
    return OnDemandRun(planner, out, resume=option.fabdiff_resume)


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if not config.option.fabdiff:
        return
    from fabdiff.store.config import find_config

    try:
        path = config.stash[_CONFIG] = find_config(config.option.fabdiff).resolve()
        config.stash[_RUN] = _prepare(config, path)
    except FabdiffError as error:
        raise pytest.UsageError(f"fabdiff: {error}") from None
    named = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    has_it = any(Path(argument.partition("::")[0]).resolve() == path for argument in named)
    config.args = named if has_it else [str(path), *named]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path == parent.config.stash.get(_CONFIG, None):
        return Matrix.from_parent(parent, path=file_path)
    return None


def pytest_collection_finish(session: pytest.Session) -> None:
    if run := session.config.stash.get(_RUN, None):
        run.wanted = {item.cell.id for item in session.items if isinstance(item, CellItem)}


def pytest_sessionfinish(session: pytest.Session) -> None:
    if run := session.config.stash.get(_RUN, None):
        run.close()


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if (run := config.stash.get(_RUN, None)) and run.has_begun:
        terminalreporter.write_line(f"fabdiff: trials and charts are in {run.out}")


@pytest.fixture(scope="session")
def fabdiff_run(pytestconfig: pytest.Config) -> "OnDemandRun":
    """The run of --fabdiff, for your own assertions: fabdiff_run.cell(size="64k").metrics."""
    if _RUN not in pytestconfig.stash:
        pytest.skip("needs --fabdiff CONFIG")
    return pytestconfig.stash[_RUN]


class Matrix(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        experiment = self.config.stash[_RUN].experiment
        for cell in experiment.matrix():
            # A name has only what -k can match, and no brackets, which --lf takes for parameters.
            name = re.sub(r"[=;]", "_", cell.label().replace(", ", "-").replace(" ", ""))
            for side in (side for side in experiment.sides[1:] if not side.is_floor):
                item = CellItem.from_parent(
                    self, name=f"{name}-{side.label.replace('#', '_')}", cell=cell, new=side.label
                )
                if reason := experiment.config.expectation(cell.values):
                    item.add_marker(pytest.mark.xfail(reason=reason, raises=RegressionError))
                yield item


class RegressionError(FabdiffError):
    pass


class CellItem(pytest.Item):
    def __init__(self, *, cell: "Cell", new: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cell, self._new = cell, new

    def runtest(self) -> None:
        from fabdiff.commands.compare.document import of_cell
        from fabdiff.report import text

        run = self.config.stash[_RUN]
        result = run.judge(self.cell, self._new)
        if getattr(self.config.option, "xmlpath", None):  # What is said here goes into that file.
            result = run.anonymized(result)
        table = text.render(of_cell(result)).rstrip()
        self.user_properties.append(("verdict", str(result.verdict)))
        self.user_properties.append(("standing", str(result.standing)))
        self.user_properties += [
            (f"{n}.ratio", g.ratio) for n, g in result.gates().items() if g.ratio
        ]
        code = result.standing.exit_code(strict=self.config.option.fabdiff_strict)
        if code is ExitCode.REGRESSION and not result.failure:
            raise RegressionError(table)  # [[expect]] excuses this, and nothing else.
        if code is not ExitCode.OK:
            raise FabdiffError(table)
        if result.standing == "unsupported":
            pytest.skip(result.reason or "unsupported")
        self.add_report_section("call", "fabdiff", table)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, FabdiffError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
