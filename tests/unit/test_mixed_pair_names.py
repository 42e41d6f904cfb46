"""Where a word of the command line splits into a client's version and a server's."""

import pytest

from fabdiff.versions.naming import halves_of

SOURCES = [
    *(
        "old",
        "system",
        ".",
        "/opt/libfabric",
        "~/a.tar.gz",
        "~nobody-at-all/x",
        "conda:2.6.0",
        "debian:bookworm",
    ),
    *("module:libfabric/1.22.0", "git:.@HEAD", "git:/a:b/c@d/repo@v1.18.0", "git:.@:/fix"),
    "git:.@main@{2026-01-01 10:00}",
]


@pytest.mark.parametrize("client", SOURCES)
def test_any_two_sources_make_a_mixed_pair(client):
    assert halves_of(client, ["old"]) == [client]
    for server in SOURCES:
        assert halves_of(f"{client}:{server}", ["old"]) == [client, server]


def test_a_path_that_exists_is_never_split(tmp_path):
    (prefix := tmp_path / "built-at-10:30").mkdir()
    assert halves_of(str(prefix)) == [str(prefix)]


def test_a_version_that_is_named_as_a_scheme_hides_no_source():
    assert halves_of("conda:2.6.0", ["conda"]) == ["conda:2.6.0"]
    assert halves_of("conda:system", ["conda"]) == ["conda", "system"]
    assert halves_of("conda:conda:2.6.0", ["conda"]) == ["conda", "conda:2.6.0"]
