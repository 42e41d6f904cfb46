"""Listing what is new, failed, suspected and known in a night's reviewed cells."""

from collections.abc import Iterator, Mapping

from fabdiff.analysis.standing import Standing, worst
from fabdiff.base.units import format_change
from fabdiff.commands.nightly.result import Regression
from fabdiff.commands.nightly.review import LOOKS_WORSE, CellReview

# By "baseline" or "previous", and then by the cell's id.
Reviews = Mapping[str, Mapping[str, CellReview]]


def _each(reviews: Reviews) -> Iterator[tuple[str, CellReview]]:
    """Yield the steps since the library before first, since those can be bisected."""
    for against in ("previous", "baseline"):
        for review in sorted(reviews.get(against, {}).values(), key=lambda r: r.cell.rank()):
            yield against, review


def _loss(review: CellReview, name: str, against: str) -> Regression:
    cell, gate = review.cell, review.cell.metrics[name]
    loss = Regression(
        id=cell.id,
        label=cell.label,
        metric=name,
        against=against,
        base=gate.base,
        new=gate.new,
        ratio=gate.ratio,
    )
    if limit := review.limits.of(name):
        loss.ceiling = 1 / limit.factor if gate.more_is_better else limit.factor
        if review.gates[name] is not Standing.UNSUPPORTED:
            loss.within_ceiling = review.gates[name].passes
    loss.accepted = limit.accepted if limit else review.limits.acceptance(name)
    return loss


def _failure(review: CellReview, kind: str, against: str) -> Regression:
    cell, accepted = review.cell, review.limits.acceptance(kind)
    found = Regression(id=cell.id, label=cell.label, failure=kind, against=against)
    found.accepted = accepted
    if accepted and kind in review.unaccepted:
        found.again = f"it was accepted only until {accepted.until}"
    return found


def losses(reviews: Reviews, standing: Standing) -> list[Regression]:
    """List the gates that are worse, or suspect, than is known. Each is listed once."""
    found: dict[tuple[str, str], Regression] = {}
    for against, review in _each(reviews):
        for name in review.having(standing):
            if name in review.held and standing is not Standing.WORSE:
                continue
            loss = _loss(review, name, against)
            first = found.setdefault((loss.id, name), loss)
            first.accepted = loss.accepted
            if loss.ceiling:
                verb = "is" if standing is Standing.WORSE else "looks"
                first.again = f"it {verb} past its ceiling of {format_change(loss.ceiling)}"
            elif loss.accepted and not loss.ceiling:
                first.again = f"it was accepted only until {loss.accepted.until}"
    return list(found.values())


def failures(reviews: Reviews, *, proven: bool) -> list[Regression]:
    found = {
        (review.cell.id, kind): _failure(review, kind, against)
        for against, review in _each(reviews)
        if review.cell.has_failed() == proven
        for kind in review.unaccepted
    }
    return list(found.values())


def known(review: CellReview, expected: str | None) -> Iterator[Regression]:
    """List a cell's accepted failures, and its losses that have a ceiling and are not gone."""
    for kind in review.failures:
        if kind not in review.unaccepted:
            yield _failure(review, kind, "baseline")
    gates = review.cell.gates()
    limits = {
        name: limit
        for name, gate in gates.items()
        if gate.standing in LOOKS_WORSE or (review.limits.has_its_own(name) and not gate.not_worse)
        if (limit := review.limits.of(name))
    }
    of_leaders = {review.gates[name] for name in limits if not gates[name].secondary}
    for name, limit in limits.items():
        is_repeat = review.gates[name] in of_leaders or (of_leaders and review.gates[name].passes)
        if not (gates[name].secondary and is_repeat):
            loss = _loss(review, name, "baseline")
            loss.since, loss.expected = limit.since, expected
            loss.decided = gates[name].standing is Standing.WORSE
            yield loss


def standings(reviews: Reviews) -> dict[str, Standing]:
    """Give each cell its standing against the baseline, unless the other comparison's is graver."""
    found = {key: review.standing for key, review in reviews["baseline"].items()}
    for key, review in reviews.get("previous", {}).items():
        if key not in found or review.standing.exit_code(strict=True):
            found[key] = worst([review.standing, found.get(key, review.standing)])
    return found
