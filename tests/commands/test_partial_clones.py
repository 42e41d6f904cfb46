"""Shallow, partial and sparse clones as sources."""

import subprocess

import pytest

from fabdiff.base.errors import UsageError
from fabdiff.commands.bisect.revisions import GitHistory
from fabdiff.versions import build_tree
from fabdiff.versions.git import Repository
from support.history import BUILD, History

SHALLOW, BLOBLESS = "--depth=1", "--filter=blob:none"


def clone_of(history, *flags):
    history.git("config", "uploadpack.allowFilter", "true")
    path = history.path.with_name("a clone")
    history.git("clone", "--quiet", *flags, history.path.as_uri(), path)
    return Repository(path)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FABDIFF_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)


@pytest.fixture
def origin(tmp_path):
    return History(tmp_path / "origin")


@pytest.mark.parametrize(
    "flags", [[SHALLOW], [BLOBLESS], ["--filter=tree:0"], [SHALLOW, BLOBLESS], ["--bare", BLOBLESS]]
)
def test_each_nights_fetched_commit_is_checked_out_whole(origin, tmp_path, flags):
    origin.commit(night=1)
    clone = clone_of(origin, *flags)
    for night in (2, 3, 4):
        commit = origin.commit(night=night)
        origin.git("tag", f"v{night}")
        depth = [SHALLOW] if SHALLOW in flags else []
        clone.git("fetch", "--tags", *depth, "origin", "+main:refs/remotes/origin/main")
        assert clone.commit_of("origin/main") == commit
        with build_tree.held(clone, "make") as kept:
            kept.move_to(commit, commit)
            assert kept.is_used() == (night > 2)
            (kept.source / "object").touch()
        clone.check_out(commit, fresh := tmp_path / f"night-{night}")
        for source in (kept.source, fresh):
            assert (source / "src/night").read_text() == f"MEDDLE_NIGHT={night}\n"
            assert Repository(source).git("log", "--format=%H").startswith(commit)
        assert Repository(fresh).git("describe", "--tags") == f"v{night}\n"


def test_origin_main_of_a_shallow_clone_is_built(fabdiff, history):
    clone = clone_of(history, SHALLOW)
    commit = history.commit(getppids=1)
    clone.git("fetch", "--tags", "origin")
    fabdiff("versions", "add", "fetched", f"git:{clone.path}@origin/main", "--build", BUILD)
    added = next(v for v in fabdiff.json("versions", "list") if v["name"] == "fetched")
    assert added["origin"] == commit


def test_a_partial_clone_that_cannot_fetch_is_refused_and_keeps_its_build_tree(origin, tmp_path):
    older, newer = origin.commit(night=1), origin.commit(night=2)
    clone = clone_of(origin, BLOBLESS)
    origin.path.rename(tmp_path / "out of reach")
    with pytest.raises(UsageError, match="clone again without --filter"):
        clone.check_out(older, tmp_path / "fresh")
    with build_tree.held(clone, "make") as kept:
        kept.move_to(newer, newer)
        with pytest.raises(UsageError, match="cannot fetch them"):
            kept.move_to(older, older)
        assert (kept.source / "src/night").read_text() == "MEDDLE_NIGHT=2\n"


def test_a_checkout_fails_if_a_file_cannot_be_read(origin, tmp_path):
    commit = origin.commit(night=1)
    blob = origin.git("rev-parse", "HEAD:src/night")
    (stored := origin.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    stored.write_text("damaged")
    with pytest.raises(UsageError, match=blob[2:]):
        Repository(origin.path).check_out(commit, tmp_path / "fresh")


def test_a_sparse_working_tree_is_built_with_its_edits_and_the_files_that_it_hides(origin):
    commit = origin.commit(night=1)
    clone = clone_of(origin, BLOBLESS, "--sparse")
    assert not (clone.path / "src").exists()
    (clone.path / "note-1").unlink()
    with build_tree.held(clone, "make") as kept:
        kept.move_to(commit, kept.snapshot(commit))
    assert (kept.source / "src/night").read_text() == "MEDDLE_NIGHT=1\n"
    assert not (kept.source / "note-1").exists()


def test_a_bisect_over_absent_history_names_a_cure_that_works(fabdiff, origin):
    origin.git("checkout", "-qb", "side")
    branch = origin.commits(5)
    origin.git("checkout", "-q", "main")
    good = origin.commits(2)[-1]
    merge = origin.merge("side")
    clone = clone_of(origin, "--depth=3")
    assert len(GitHistory(clone).between(branch[-2], branch[-1]).steps) == 1
    # The first is not in the clone at all. The second is, but the merge's branch is cut off.
    for start in (origin.first, good):
        flags = ("--repo", clone.path, "--good", start, "--bad", merge, "--build", BUILD)
        message = fabdiff.refuses("bisect", *flags, "--gate=msgs_per_s")
        assert "shallow" in message
    subprocess.run(message.split("`")[1].split(), cwd=clone.path, check=True)
    whole = GitHistory(clone)
    opened = whole.open(whole.between(good, merge), 0)
    assert [step.commit for step in opened.steps] == [*branch, merge]
