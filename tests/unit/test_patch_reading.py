"""What a patch check reads from sources, tables of lines and listings of structures."""

import pytest

from fabdiff.analysis.patching import gaining_lines
from fabdiff.model.patch import PatchMethod
from fabdiff.planning.patch import folders
from fabdiff.report import github
from fabdiff.report.document import Annotation, Document
from fabdiff.versions import debug_info
from fabdiff.versions.diffs import FileDiff
from support.tool_outputs import C_SOURCE, LINE_TABLE, STRUCTURE


def edited(old, new):
    assert old in C_SOURCE
    return FileDiff("prov/shm/src/smr.c", C_SOURCE, C_SOURCE.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "functions", "changes_declarations"),
    [
        ("\tlock(ep);\n", "", ["smr_send"], False),
        ("\t void *buf)", "\t const void *buf)", ["smr_send"], False),
        (
            "int smr_close(",
            "int helper(void)\n{\n\treturn 0;\n}\n\nint smr_close(",
            ["helper"],
            False,
        ),
        ("a lock", "the lock", [], False),
        ("\treturn post(ep);", "\treturn  post(ep); // {", [], False),
        ("int declared(void);", "#include <errno.h>\nint declared(int);", [], False),
        ('"/* no comment"', '"/* none"', ["smr_close"], False),
        ("LIMIT 4", "LIMIT 8", [], True),
        (".send = smr_send", ".send = NULL", [], True),
    ],
)
def test_a_diff_changes_functions_or_declarations(old, new, functions, changes_declarations):
    diff = edited(old, new)
    assert [function.name for function in diff.functions[1]] == functions
    assert diff.changes_declarations == changes_declarations


def test_lines_that_only_moved_have_gained_nothing():
    diff = edited("\tlock(ep);\n", "\tlock(ep);\n\tcheck(ep);\n")
    lock = C_SOURCE.partition("\tlock")[0].count("\n") + 1
    base = {(diff.name, lock): 10, (diff.name, lock + 1): 50, ("src/iov.c", 7): 1}
    new = {(diff.name, lock): 10, (diff.name, lock + 1): 4, (diff.name, lock + 2): 50}
    patch = PatchMethod(hunks={diff.name: diff.hunks})
    rows = gaining_lines(patch, "count", base, new | {("src/iov.c", 7): 9})
    assert [(row.line, row.new - row.base, row.touched) for row in rows] == [
        (7, 8, False),
        (lock + 1, 4, True),
    ]


def test_a_statement_is_known_by_its_path_and_not_by_its_files_name():
    found = debug_info.statements_in(LINE_TABLE, "lib", ["prov/shm/src/ep.c", "include/ofi.h"])
    assert [(one.file, one.line, one.offset) for one in found] == [
        ("prov/shm/src/ep.c", 10, 0x100),
        ("include/ofi.h", 5, 0x108),
    ]


@pytest.mark.parametrize(
    ("changes", "is_like"),
    [
        ({" tag;": " key;"}, True),
        ({" tag;": " other;", " len;": " tag;", " other;": " len;"}, False),
        ({"8     8 */": "8     4 */"}, False),
        ({"size: 16": "size: 64"}, False),
    ],
)
def test_a_layout_changes_with_places_and_not_with_names(changes, is_like):
    listing = STRUCTURE
    for old, new in changes.items():
        listing = listing.replace(old, new)
    (before,), (after,) = map(debug_info.layouts_in, (STRUCTURE, listing))
    assert before.is_public
    assert after.is_like(before) == is_like
    assert debug_info.layouts_in(STRUCTURE + listing) == {before, after}


def test_a_file_is_the_librarys_unless_it_is_known_not_to_be():
    assert not any(
        map(folders.is_library, ["man/fi_shm.7.md", "fabtests/a.c", "prov/efa/test/a.c"])
    )
    assert all(map(folders.is_library, ["libfabric.map.in", "prov/util/src/a.c", "config/a.m4"]))


def test_an_annotation_cannot_begin_another_command():
    note = Annotation("error", "5%\n::stop-commands::x", "a,b:c.c", 3)
    document = Document(finding="", summary=[], sections=[], annotations=[note])
    assert github.render(document) == (
        "::error file=a%2Cb%3Ac.c,line=3,title=fabdiff::5%25%0A::stop-commands::x\n"
    )
