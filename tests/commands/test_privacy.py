"""With default flags, nothing of a site's reaches what is made to be published."""

import base64
import email
import email.policy
import io
import json
import re
import shlex
import shutil
import tarfile
from contextlib import suppress
from functools import partial

import msgspec
import pytest

from fabdiff.base.errors import FabdiffError
from fabdiff.commands.nightly.pruning import prune
from fabdiff.drivers import DRIVERS
from fabdiff.model.survey import Offer
from fabdiff.store import excerpt
from support import fake_driver, nights
from support.made_up import NEW
from support.programs import ONCE, pingpong
from support.running import ROOT, parts_of_mail

# All that is planted below matches this, and so do this machine's own paths.
PRIVATE = re.compile(
    rf"secret|daq17|gpu23|cern|alice|10\.9\.8\.7|fd00:|/opt/|/tmp/|{re.escape(str(ROOT))}",
    re.IGNORECASE,
)
SOURCE = "git:https://alice:secreturl@git.cern.example/libfabric@secretbranch"
BUILD = "TOKEN='secretbuild' make -C /opt/x"
LOG_LINE = "libfabric:41:1700000000:daq17:tcp:ep_ctrl:xnet_connect():88<warn> no route"
OUTPUT = (
    "password: secretoutput\n"
    f"{LOG_LINE} to gpu23 or zeus.cern.example at 10.9.8.7:4711, fd00::17, for /opt/x\n"
    "[gpu23:41] [ 1] /home/alice/lib/libfabric.so.1(xnet_progress+0x1a)[0x7f0012345678]\n"
    '#2  0x00007f00 in fi_send (buf=0x1 "secretargument") at /opt/x/fi_endpoint.h:297'
)
CRASH = {"status": "failed", "failure": "crash", "output": OUTPUT}
CRASH |= {"reason": "the client failed: cannot resolve gpu23\nsecretreason"}
BISECT = ROOT / "tests/released/format-1/work/bisect"
DOCUMENTS = ("mail", "markdown", "html", "archive", "junit", "csv")
FORMATS = dict.fromkeys(("program", "survey", "history"), (*DOCUMENTS, "series", "bencher"))
FORMATS |= {"hunt": DOCUMENTS, "bisect": DOCUMENTS, "pruned": DOCUMENTS}


def unpacked(name, content):
    """Give all the text in a report, with its attachments and pictures decoded."""
    if name.endswith(("mail", ".eml")):
        mail = email.message_from_bytes(content, policy=email.policy.default)
        body, files = parts_of_mail(mail)
        return " ".join([str(mail.items()), body, *(unpacked(*file) for file in files.items())])
    if name.endswith(("archive", ".xz")):
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            return " ".join(f"{m.get_info()} {tar.extractfile(m).read().decode()}" for m in tar)
    if name.endswith(".png"):
        return ""
    return re.sub(rb'base64,([^"]+)', lambda uri: base64.b64decode(uri[1]), content).decode()


def plant_a_site(monkeypatch):
    """Give the fake driver's versions, nodes and failures all that a site would not publish."""
    make_version, make_hosts = fake_driver.fake_version, fake_driver.FakeTestbed.hosts

    def version(name, identity=None):
        env = {"SECRET_NAME": "secret value's", "FI_TCP_IFACE": "secretnic"}
        own = {"source": SOURCE, "build": BUILD, "library": "/opt/x/libfabric.so.1", "env": env}
        return msgspec.structs.replace(make_version(name, identity), **own)

    def hosts(testbed):
        names = {"name": "daq17", "reached_as": "alice@daq17.cern.example"}
        return [msgspec.structs.replace(host, **names) for host in make_hosts(testbed)]

    def figures(job, version):
        if version.origin == "crashing" or (version.origin, job.cell.values["size"]) == (NEW, 64):
            return dict(CRASH)
        return {"rate": 5e4 if version.origin == "slow" else 1e5, "rss": 10**7}

    driver = fake_driver.FakeDriver()
    driver.figures, driver.offers = figures, lambda name: [Offer("tcp", "msg", 128, 4, ("epoll",))]
    monkeypatch.setitem(DRIVERS, "native", driver)
    monkeypatch.setattr(fake_driver, "fake_version", version)
    monkeypatch.setattr(nights.FakeNight, "pin", lambda job, name, source: version(name, source))
    monkeypatch.setattr(fake_driver.FakeTestbed, "hosts", hosts)
    nights.hurry(monkeypatch)


def run_night(directory, tonight):
    check = "check --token secretcheck"
    return nights.run_night(directory, "fast", tonight, alongside=check, axes={"size": [64, 128]})


def plant_in_bisect(directory):
    shutil.copytree(BISECT, directory)
    state = json.loads((directory / "bisect.json").read_text())
    flags = [
        "--repo=/opt/x",
        "--good=secretbranch",
        f"--build={BUILD}",
        "--parameter=k=secret",
    ]
    state["question"] += flags
    state["result"] |= {
        "command": "fabdiff bisect --on ssh:alice@daq17 --run 'x secretrun' --versions=/opt/x,b",
        "skipped": {"alike": "the build command exited with status 1.\nsecretlog"},
        "reason": "gpu23 did not start",
    }
    state["result"]["steps"][0]["why"][1]["text"] = "Variables differ: SECRET_NAME secret, was 1."
    (directory / "bisect.json").write_text(json.dumps(state))


@pytest.fixture(scope="module")
def planted(fabdiff, plain, tmp_path_factory):
    """A directory of each kind of result, by its name in FORMATS."""
    top = tmp_path_factory.mktemp("planted")
    version = fabdiff.version("with-a-token", plain, SECRET_NAME="secretenv")
    failing = f'case $key in *b) printf "%s\\n" {shlex.quote(OUTPUT)}; exit 1;; esac; X=secretrun '
    server, run = pingpong(before=failing)
    flags = (server + " # secretserver", run, "--alongside=echo 1 # secretcheck")
    env = {"UCX_SECRET": "secretucx", "UCX_TLS": "secrettls"}
    flags += ("--parameter=key=secreta,secretb", "--parameter=ranks=2", *ONCE)
    result = fabdiff.json(
        "compare", plain, version, *flags, "--out", top / "program", env=env, expect=3
    )
    hunt = (server, run, "--parameter=key=secreta", "--starts=3", "--out", top / "hunt")
    fabdiff("hunt", version, *hunt, env=env, expect=(0, 1))
    plant_in_bisect(top / "bisect")
    with pytest.MonkeyPatch.context() as monkeypatch:
        plant_a_site(monkeypatch)
        fake_driver.compare(top / "survey", survey="daq", axes={"workload": ["stream"]}, trials=2)
        for tonight in ("fast", "slow"):
            run_night(top / "history", tonight)
    shutil.copytree(top / "program", top / "history/runs/2020-01-01")
    shutil.copytree(top / "program", top / "pruned")
    (top / "pruned/trials.jsonl").unlink()
    (top / "pruned/excerpt.json").write_bytes(excerpt.encode(result))
    return top


@pytest.fixture
def report(fabdiff, planted, tmp_path):
    def write(source, format_name, *flags):
        path = tmp_path / format_name
        fabdiff("report", planted / source, f"--format={format_name}", "--out", path, *flags)
        return unpacked(format_name, path.read_bytes())

    return write


@pytest.mark.parametrize("source", FORMATS)
def test_no_report_or_export_shows_anything_private(report, source):
    texts = {name: report(source, name) for name in FORMATS[source]}
    assert {name: found for name, text in texts.items() if (found := PRIVATE.findall(text))} == {}
    assert all("is anonymized" in texts[name] for name in ("mail", "markdown", "html", "archive"))
    assert "xnet_" not in texts["junit"] + texts["csv"]
    assert PRIVATE.search(report(source, "archive", "--no-anonymize"))


@pytest.mark.parametrize("source", FORMATS)
def test_an_anonymized_archive_gives_the_same_figures_and_verdicts(report, tmp_path, source):
    def figures(text):
        """List the verdicts and numbers, which leaves out only the words."""
        return re.findall(r'"(?:verdict|answer)": "\w+"|"\w+": -?[\d.e+-]+', text)

    report(source, "archive")
    assert figures(report(tmp_path / "archive", "json")) == figures(report(source, "json")) != []


@pytest.mark.parametrize("source", ["program", "pruned"])
def test_a_report_keeps_the_stack_and_libfabrics_log_lines(report, source):
    text = " ".join(report(source, "markdown").split())
    assert "tcp:ep_ctrl:xnet_connect():88<warn> no route to word-" in text
    assert "libfabric.so.1(xnet_progress+0x1a) #2 fi_send at fi_endpoint.h:297" in text


def test_a_report_says_how_to_repeat_what_it_can(report, fabdiff, planted):
    assert "own stay: key." in fabdiff("report", planted / "program", "--format=csv").stderr
    text = report("program", "markdown")
    assert re.search(r"--parameter=key=value-\d.*--parameter=ranks=2", text, re.DOTALL)
    assert "conda:1.22.0" in text
    assert "--env=FI_TCP_PREFETCH_RBUF_SIZE=0" in report("bisect", "markdown")
    assert "RBUF_SIZE 0, was unset" in report(BISECT, "markdown")
    assert "secretrun" in report("program", "markdown", "--no-anonymize")


def published(directory):
    """Give what the CI templates and a web server would publish, by each file's name."""
    folders = ("site", "charts", "reports/latest/")
    files = (path for name in folders for path in (directory / name).rglob("*") if path.is_file())
    return {str(p.relative_to(directory)): unpacked(p.name, p.read_bytes()) for p in files}


def leaks(directory):
    return {name for name, text in published(directory).items() if PRIVATE.search(name + text)}


def test_a_night_publishes_nothing_private_even_if_it_fails(monkeypatch, fabdiff, out):
    plant_a_site(monkeypatch)
    for tonight in ("crashing", "slow"):
        run_night(out, tonight)
        assert leaks(out) == set()
    assert {"reports/latest/regression.eml", "site/index.html"} <= published(out).keys()
    assert "is anonymized" in published(out)["site/index.html"]

    fabdiff("history", out, env={"FABDIFF_CHARTS": "on"})
    assert any(name.endswith(".svg") for name in published(out))
    error = f"zeus did not start: {SOURCE}\nssh: secret"
    with suppress(FabdiffError), nights.tonights_directory(out):
        raise FabdiffError(error)
    assert leaks(out) == set()
    assert "zeus" not in str(published(out))
    assert "A node did not start" in published(out)["reports/latest/junit.xml"]
    assert error in (out / "failure.txt").read_text()


def test_pages_that_were_not_anonymized_leave_an_anonymized_site(monkeypatch, out):
    plant_a_site(monkeypatch)
    with monkeypatch.context() as keeping_all:
        keeping_all.setattr(nights, "FakeNight", partial(nights.FakeNight, anonymize=False))
        first = run_night(out, "fast").night
        run_night(out, "fast")
    (out / "site/nights/2020-01-01.html").write_text("daq17, whose reports were deleted")
    (out / "charts").mkdir(exist_ok=True)
    (out / "charts/history-old.gp").write_text("daq17")
    assert f"site/nights/{first}.html" in leaks(out)

    with pytest.raises(KeyboardInterrupt), nights.tonights_directory(out):
        raise KeyboardInterrupt
    assert leaks(out) == set()
    assert "has not finished" in published(out)["site/index.html"]
    run_night(out, "fast")
    assert first in prune(out, 1, dry_run=False).nights
    assert leaks(out) == set()
    assert "no new regression" in published(out)[f"site/nights/{first}.html"]
    assert "daq17" in (out / "reports" / first / "night.txt").read_text()
