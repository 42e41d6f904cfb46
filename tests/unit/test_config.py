"""Units, axes, cells and config files."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabdiff.base import units
from fabdiff.base.errors import UsageError
from fabdiff.model.axes import parse_axis
from fabdiff.model.catalogue import AXES
from fabdiff.model.cells import Cell, expand
from fabdiff.model.flags import default_of
from fabdiff.model.settings import SETTINGS, Settings
from fabdiff.nodes.hardware import cpus
from fabdiff.planning.planner import plan
from fabdiff.planning.timing import budget_of, rounds_for_a_verdict, seconds_for
from fabdiff.store.config import load_config
from support.fake_driver import fake_plan, fake_version
from support.running import ROOT

CONFIG = """# µ in a comment
Budget =\xa0"2 min"
[axes]
wait = ["SPIN", "epoll"]
size = ["64 KiB", 64, "64k"]
[[exclude]]
wait = "spin"
size = "64K"
[margins]
msgs-per-s = "10 %"
"""


@pytest.mark.parametrize("text", ["65536", "64k", "64K", "64 KiB", "64kb", " 64\xa0kB ", "0.0625M"])
def test_sizes_are_read_however_they_are_spelled(text):
    assert units.parse_size(text) == 65536


@pytest.mark.parametrize("text", ["", "-1", "1.5", "k", "64 kbit", "1,024", "9" * 40, "nan"])
def test_unclear_sizes_are_refused(text):
    with pytest.raises(UsageError):
        units.parse_size(text)


@given(st.integers(0, 3600 * 10**9))
def test_a_formatted_time_reads_back(nanoseconds):
    text = units.format_exact_time(nanoseconds / 1e9)
    assert round(units.parse_seconds(text) * 1e9) == nanoseconds


@given(st.text() | st.from_regex(r"[0-9_.e+-]{1,12} ?[a-z%]{0,3}", fullmatch=True))
def test_no_text_raises_anything_but_a_usage_error(text):
    of_settings = [one.parse for one in SETTINGS.values() if one.parse and not one.repeats]
    of_axes = [lambda text, name=name: parse_axis(name, [text]) for name in AXES]
    for parse in (*of_settings, *of_axes, cpus.parse_list):
        with contextlib.suppress(UsageError):
            assert parse(text) is not None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_configs_are_read_as_people_save_them(tmp_path, encoding, newline):
    path = tmp_path / "matrix.toml"
    path.write_bytes(CONFIG.replace("\n", newline).encode(encoding))
    settings = load_config(path)
    assert (settings.budget, settings.margins) == (120, {"msgs_per_s": 0.1})
    ids = [cell.id for cell in expand(settings.axes, settings.exclude)]
    assert ids == ["wait=spin", "size=65536", "default"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('budgte = "1s"', 'key "budgte" is unknown. Did you mean "budget"?'),
        ('wait = "spin"', "Move it under [axes]"),
        ("[axes]\nsize = [64k]", "line 2"),
        ("[axes]\nsize = []", "has no values"),
        ('[axes]\nrate = "10,000"', "commas separate values"),
        ("[axes]\nspin = 50", "50us"),
        ("", "the file is empty"),
        ("axes = 3", "expected a table"),
        ("[[exclude]]", "expected a table"),
        ("[margins]\nspeed = '5%'", 'metric "speed" is unknown'),
        pytest.param("#" * 2**21, "limit of 1 MiB", id="huge"),
        pytest.param("a = " + "[" * 5000, "not TOML", id="deep"),
    ],
)
def test_a_bad_config_names_the_file_and_the_fix(tmp_path, text, words):
    path = tmp_path / "matrix.toml"
    path.write_text(text)
    with pytest.raises(UsageError) as error:
        load_config(path)
    assert str(error.value).startswith(f"{path}: ")
    assert words in str(error.value)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.name)
def test_the_bundled_configs_load(path):
    settings = load_config(path)
    assert expand(settings.axes, settings.exclude)


@pytest.mark.parametrize("name", ["nightly-ib", "nightly-roce", "pcie"])
def test_the_hardware_configs_fill_a_fast_link_within_their_budget_and_memory(name):
    versions = {side: fake_version(side) for side in ("base", "new")}
    planner = plan(list(versions), load_config(ROOT / f"configs/{name}.toml"), given=versions)
    draft, launcher = planner.draft, planner.launcher
    shapes = {
        (cell.values["size"], cell.values["window"], cell.values["buffers"])
        for cell in draft.matrix()
        if cell.workload.name == "stream"
    }
    smallest = min(shapes)[0]
    assert {(smallest, 32, 1), (smallest, 256, 1), (smallest, 256, 256), (2**16, 32, 256)} <= shapes
    for cell in draft.matrix():
        size, window, buffers = (cell.values.get(axis, 1) for axis in ("size", "window", "buffers"))
        # The configs promise 33 MiB: a row to send from, one to receive into, and control slots.
        assert 2 * buffers * max(size, 4096) <= 32 * 2**20
        assert size * window <= 32 * 2**20
    assert 1.5 * seconds_for(draft, launcher, rounds_for_a_verdict(draft)) <= budget_of(
        draft, launcher
    )


def test_a_pasted_no_break_space_is_a_plain_one_even_in_a_command(tmp_path):
    (path := tmp_path / "a.toml").write_text('alongside\xa0= \'echo\xa0"1"\' # "\nseed =\xa01')
    settings = load_config(path)
    assert (settings.alongside, settings.seed) == ('echo "1"', 1)


def test_an_unknown_config_lists_the_bundled_ones(fabdiff):
    assert "epoll-vs-poll, nightly-ib" in fabdiff.refuses("compare", "a", "b", "--config=mpi")


def test_a_cells_id_leaves_out_defaults_and_axes_that_do_not_apply():
    cells = expand({"workload": ["pingpong"], "window": [1, 8], "size": [64], "spin": ["1ms"]})
    assert [cell.id for cell in cells] == ["workload=pingpong"]


def test_providers_with_only_rdm_endpoints_get_them_unasked():
    (provider,) = parse_axis("provider", ["RXM+verbs"])[1]
    assert Cell({"provider": provider}).id == "endpoint=rdm,provider=verbs;ofi_rxm"
    assert Cell({"provider": "shm", "endpoint": "msg"}).values["endpoint"] == "msg"


@pytest.mark.parametrize("windows", [101, 60_000])
def test_too_many_cells_are_refused(windows):
    with pytest.raises(UsageError, match="the limit is"):
        expand({"size": range(1, 101), "window": range(1, windows + 1)})


def test_cpu_and_the_footprint_always_gate_and_syscalls_never_in_a_stream():
    axes = {"workload": ["stream", "pingpong", "idle"], "wait": ["spin", "epoll"]}
    gates = fake_plan(axes=axes, turns=False).draft.method.gates
    footprint = ["rss_bytes", "rss_growth_bytes", "startup_ms"]
    assert gates["wait=spin"] == gates["default"] == ["msgs_per_s", "cpu_us_per_msg", *footprint]
    assert gates["workload=pingpong"] == [
        *("latency_p50_us", "msgs_per_s", "cpu_us_per_msg", "latency_p99_us", "syscalls_per_msg"),
        *footprint,
    ]
    assert gates["workload=idle"] == ["cpu_cores", "empty_wakeups_per_s", *footprint]


def test_a_setting_knows_that_it_was_given_even_at_its_default(tmp_path):
    (path := tmp_path / "a.toml").write_text('on = "local"\nmargin = "5%"')
    assert load_config(path).given_values() == {"margin": 0.05, "on": "local"}


@pytest.mark.parametrize("name", [name for name, one in SETTINGS.items() if one.metavar])
def test_the_default_that_help_shows_is_the_real_one(name):
    with contextlib.suppress(UsageError):  # Some are words, such as "by cell".
        if default := getattr(Settings(), name):
            assert SETTINGS[name].parse(default_of(name)) == default
    assert bool(default_of(name)) or getattr(Settings(), name) in (None, [], {})


def test_ranks_are_refused_where_no_workload_has_them():
    with pytest.raises(UsageError, match="Add --workload incast"):
        expand({"ranks": [8]})
    cells = expand({"workload": ["stream", "incast"], "ranks": [4, 8]})
    assert [cell.ranks for cell in cells] == [2, 4, 8]
