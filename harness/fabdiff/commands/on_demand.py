"""A comparison whose cells are measured one at a time, as they are asked for."""

from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from fabdiff.analysis.gates import Judge
from fabdiff.analysis.judging import judge_cell
from fabdiff.analysis.result import CellResult
from fabdiff.base.errors import FabdiffError, UsageError, unknown
from fabdiff.commands.report.anonymizer import Anonymizer
from fabdiff.commands.survey.stored import conclude
from fabdiff.model.axes import parse_axis
from fabdiff.model.cells import Cell
from fabdiff.model.experiment import judged
from fabdiff.model.toml_values import of_a_program
from fabdiff.planning import timing
from fabdiff.planning.planner import Planner
from fabdiff.report import gnuplot
from fabdiff.runner.loop import measure_cells
from fabdiff.runner.session import Session, open_session


class OnDemandRun:
    """A run that measures cells on request, with false alarms controlled over the whole plan."""

    def __init__(self, planner: Planner, out: Path, *, resume: bool) -> None:
        self._planner, self._recipe = planner, planner.asked()
        self.experiment = planner.experiment(self._recipe)
        self.out = out
        self.wanted: set[str] = set()  # the cells that will share the budget
        self._resume = resume
        self._measured: set[str] = set()
        self._stack = ExitStack()
        self._session: Session | None = None
        self._error: FabdiffError | None = None

    @property
    def has_begun(self) -> bool:
        return self._session is not None

    def _measure(self, cell: Cell) -> Session:
        if self._session is None:
            self._session = self._stack.enter_context(
                open_session(self._planner, self.out, resume=self._resume, recipe=self._recipe)
            )
        session = self._session
        if cell.id not in session.run.cells:
            raise UsageError(f"the run in {self.out} has no cell {cell.label()}. Begin a new one.")
        if cell.id in self._measured:
            return session
        left = self.wanted - self._measured | {cell.id}
        budget = until = timing.budget_of(self.experiment, self._planner.launcher)
        if not self.experiment.method.rules.has_probes:  # Probes are weighed against each other.
            # Each cell gets an equal share of the time left, so what one saves goes to the rest.
            together = left & session.run.swept if cell.id in session.run.swept else {cell.id}
            budget = (budget - session.elapsed()) * len(together) / len(left)
            until, left = session.elapsed() + budget, together
        self._measured |= left
        cells = [own for key, own in session.run.cells.items() if key in left]
        deadlines = timing.deadlines(self.experiment, budget, until)
        measure_cells(self._planner, session, cells, deadlines)
        return session

    def judge(self, cell: Cell, new: str) -> CellResult:
        if self._error:
            raise self._error
        try:
            run = self._measure(cell).run
        except FabdiffError as error:
            self._error = error
            raise
        judge, side = Judge(run), run.header.side(new)
        result = judge_cell(run, judge, run.cells[cell.id], side)
        # What a search finds is in cells that were added later, and so have no test of their own.
        found = (run.cells[key] for key in (result.search.found if result.search else ()))
        results = [result, *(judge_cell(run, judge, own, side) for own in found)]
        return min(results, key=lambda one: one.standing.rank)

    def anonymized(self, result: CellResult) -> CellResult:
        """Return a result as it may be published, with nothing that its processes printed."""
        records = [self._session.run.header] if self._session else []
        return replace(Anonymizer([*records, result]).clean(result), output=None)

    def cell(self, new: str | None = None, **axes: object) -> CellResult:
        """Return the result of the one cell with these values, for `new` or the first new side."""
        if program := axes.pop("program", None):
            selection = of_a_program(program, axes)
        else:
            selection = dict(parse_axis(name, [str(value)]) for name, value in axes.items())
        cells = [cell for cell in self.experiment.matrix() if cell.matches(selection)]
        if len(cells) != 1:
            raise UsageError(
                f"{len(cells)} cells of the config match {axes}. Give values that fit one."
            )
        labels = [side.label for side in judged(self.experiment.sides)]
        if new and new not in labels:
            raise unknown("version", new, labels)
        return self.judge(cells[0], new or labels[0])

    def close(self) -> None:
        self._stack.close()
        if self._session:
            gnuplot.draw_in_run(conclude(self.out, self._session.run).charts(), self.out)
