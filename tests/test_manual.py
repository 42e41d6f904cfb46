"""The manual's links, commands, quotations and JSON schema agree with the product."""

import json
import re
import shlex
import shutil
import subprocess

import jsonschema
import pytest
import typer

from fabdiff.cli.app import app
from support.running import DATA, EXAMPLE, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
RELEASED = ROOT / "tests/released/format-1"
SCHEMA = json.loads((ROOT / "docs/reference/schema.json").read_text())


def links_of(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        if "://" not in target:
            yield (page.parent / target).resolve() if target else page, anchor


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_links_lead_somewhere():
    broken = [
        (page.name, path.name, anchor)
        for page in PAGES
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {path for path, _ in links_of(readme)} <= {readme}


def commands_in(page):
    """Find the commands in sh blocks, and in the prose's backquotes."""
    text = page.read_text().replace("\\\n", " ")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    found = re.findall(r"^fabdiff .*", blocks, re.MULTILINE) + re.findall(r"`(fabdiff .*?)`", text)
    return [shlex.split(line.partition(" -- ")[0], comments=True)[1:] for line in found]


def test_every_command_shown_exists_with_its_flags():
    root = typer.main.get_command(app)
    for page in PAGES:
        for words in commands_in(page):
            command = root
            while hasattr(command, "commands") and words and not words[0].startswith("-"):
                command = command.commands[words.pop(0)]
            known = {"--help", *(flag for one in command.params for flag in one.opts)}
            known |= {"--burst"} if page.name == "extending.md" else set()
            flags = {word.partition("=")[0] for word in words if word.startswith("--")}
            assert flags - known == set(), page.name


def flags_below(command):
    for parameter in command.params:
        yield from (*parameter.opts, *parameter.secondary_opts)
    for child in getattr(command, "commands", {}).values():
        yield from flags_below(child)


def test_every_flag_that_the_user_docs_name_exists(bench):
    others = subprocess.check_output([bench, "--help"], text=True)
    others += (ROOT / "harness/fabdiff/pytest_plugin.py").read_text()
    offered = {*flags_below(typer.main.get_command(app)), *re.findall(r"--[\w-]+", others)}
    pages = [PAGES[0], *(page for page in PAGES[2:] if page.parent.name != "internals")]
    named = {flag for page in pages for flag in re.findall(r"`(--[\w-]+)", page.read_text())}
    of_other_tools = {"--adapter", "--dev", "--junitxml", "--network", "--suppress-cc"}
    of_other_tools |= {"--map-by", "--ntasks-per-node", "--with-libfabric"}
    assert named - offered - of_other_tools == set()


def test_troubleshooting_quotes_messages_that_exist():
    sources = "".join(path.read_text() for path in ROOT.glob("harness/**/*.py"))
    sources = re.sub(r'"\n\s*f?"', "", sources)
    page = (ROOT / "docs/troubleshooting.md").read_text()
    first_column = " ".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE))
    messages = [text for text in re.findall(r"`(.*?)`", first_column) if " " in text]
    assert messages
    assert [text for text in messages if text not in sources] == []


def test_the_case_study_quotes_its_report_truly(fabdiff):
    quoted = re.findall(r"^> (.*)", (ROOT / "docs/case-study.md").read_text(), re.MULTILINE)
    report = " ".join(fabdiff("report", EXAMPLE).stdout.split())
    assert quoted
    assert [line for line in quoted if line not in report] == []


def validate(result, command):
    """The published schema allows fields that it does not name, but today's output has none."""
    closed = {
        name: shape | {"additionalProperties": False} if "properties" in shape else shape
        for name, shape in SCHEMA["$defs"].items()
    }
    schema = {"$defs": closed, "$ref": f"#/$defs/{command}"}
    jsonschema.Draft202012Validator(schema).validate(result)


@pytest.mark.parametrize(
    ("command", "stored"),
    [
        ("compare", EXAMPLE),
        ("compare", RELEASED / "work/run"),
        ("hunt", RELEASED / "work/hunt"),
        ("bisect", RELEASED / "work/bisect"),
        ("history", RELEASED / "work/nights"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_stored_runs_json_fits_the_schema(fabdiff, tmp_path, command, stored):
    copy = shutil.copytree(stored, tmp_path / "stored")  # A history writes its runs' summaries.
    validate(json.loads(fabdiff("report", copy, "--format=json").stdout), command)


def test_a_surveys_json_fits_the_schema(fabdiff, plain, out):
    flags = ("--provider=shm", "--workload=pingpong", "--size=64", "--trials=1", "--out", out)
    result = fabdiff.json("survey", plain, plain, *flags, expect=4)
    assert result["survey"]["coverage"]
    validate(result, "compare")


def test_a_released_nights_json_fits_the_schema():
    validate(json.loads((RELEASED / "expected/night.json").read_text()), "nightly")


def test_the_doctors_json_fits_the_schema(fabdiff, plain):
    hints = DATA / "enodata-verbs.toml"
    validate(fabdiff.json("doctor", plain, "--hints", hints, expect=1), "doctor")


def test_the_schema_is_valid_and_refuses_a_wrong_verdict():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    validator = jsonschema.Draft202012Validator(SCHEMA)
    result = json.loads((RELEASED / "expected/run.json").read_text())
    assert validator.is_valid(result)
    result["cells"][0]["verdict"] = "slower"
    assert not validator.is_valid(result)
