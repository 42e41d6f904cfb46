import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import pytest

from fabdiff.drivers import DRIVERS
from support.fake_driver import FakeDriver
from support.history import History
from support.nights import hurry, run_night
from support.running import KEPT, Fabdiff, cmake_build, compile_c, fresh_home
from support.sysfs import FakeNode

# Property tests draw the same examples every time, unless a longer search is asked for.
hypothesis.settings.register_profile("seeded", derandomize="FABDIFF_FUZZ" not in os.environ)
hypothesis.settings.load_profile("seeded")
# Profiling a changed cell takes longer than most tests do, so a test that wants it turns it on.
os.environ["FABDIFF_PROFILE"] = os.environ["FABDIFF_TRIAGE"] = "off"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked heavy")
    parser.addoption("--full", action="store_true", help="also run the slow variants")


def pytest_collection_modifyitems(config, items):
    unwanted = {"heavy": config.getoption("--quick"), "full": not config.getoption("--full")}
    left_out = [item for item in items if any(unwanted.get(m.name) for m in item.iter_markers())]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    # The files with heavy tests start first, so that no worker is left alone with one at the end.
    # The others keep the order of their folders, which leaves the quick ones in unit/ for last.
    long_files = {item.path for item in items if item.get_closest_marker("heavy")}
    items.sort(key=lambda item: item.path not in long_files)


@pytest.fixture(scope="session")
def public_dir():
    """Unlike pytest's own directories, other users can enter this one."""
    path = Path(tempfile.mkdtemp(prefix="fabdiff-tests-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def fabdiff(public_dir, worker_id):
    """Each worker has a version store and a machine lock of its own, and all share the builds."""
    os.environ["FABDIFF_LOCK"] = str(public_dir / "lock")
    # The name checks, in every test, that paths are never split or interpreted.
    return Fabdiff(fresh_home(KEPT / f"it's the home of {worker_id}"), forks=True)


@pytest.fixture(scope="module", autouse=True)
def charts_only_where_a_test_looks(request, fabdiff):
    """Drawing takes as long as a brief run, so a module asks for it with the mark `charts`."""
    switch = "on" if request.node.get_closest_marker("charts") else "off"
    os.environ["FABDIFF_CHARTS"] = fabdiff.env["FABDIFF_CHARTS"] = switch


@pytest.fixture(scope="session")
def meddle(public_dir):
    return compile_c("meddle", public_dir, "-g", "-shared", "-fPIC")


@pytest.fixture(scope="session")
def spy(public_dir):
    return compile_c("spy", public_dir, "-shared", "-fPIC")


@pytest.fixture(scope="session")
def plain(fabdiff):
    """The version that starts quickest."""
    return fabdiff.version("1.22.0")


@pytest.fixture(scope="session")
def meddled(fabdiff, plain, meddle):
    """Makes a version with planted faults, such as meddled(crash_at=5)."""

    def make(**faults):
        name = "-".join(f"{key}{value}" for key, value in faults.items())
        variables = {f"MEDDLE_{key.upper()}": value for key, value in faults.items()}
        return fabdiff.version(name, plain, LD_PRELOAD=meddle, **variables)

    return make


@pytest.fixture(scope="session")
def bench():
    """The benchmark alone, on the system's libfabric."""
    return cmake_build("plain", "-DFABDIFF_WERROR=ON")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "a run"


@pytest.fixture
def node(tmp_path, bench):
    return FakeNode(tmp_path.resolve() / "root", bench.with_name("fabdiff-agent"))


@pytest.fixture
def history(tmp_path, fabdiff, plain):
    wrapped = next(v for v in fabdiff.json("versions", "list") if v["name"] == plain)
    return History(tmp_path / "my repo", wrapped)


@pytest.fixture
def fake(monkeypatch):
    """Put a driver that starts no process in the native one's place."""
    monkeypatch.setitem(DRIVERS, "native", driver := FakeDriver())
    return driver


@pytest.fixture
def night(fake, out, monkeypatch):
    """Run a night. A source is the number of messages a second that its library delivers."""
    fake.figures = lambda job, version: {"rate": float(version.origin)}
    hurry(monkeypatch)
    return lambda tonight, **settings: run_night(out, "1e5", tonight, **settings)


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    if not shutil.which("chromedriver"):
        pytest.skip("it needs chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for argument in ("--headless", "--no-sandbox", offline):
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver
