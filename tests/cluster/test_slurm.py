"""`--on slurm`, through Debian's slurmctld, slurmd and munge."""

import dataclasses
import json
import os
import re
import resource
from collections import defaultdict

import pytest

from fabdiff.nodes.agent import Node, NodeLostError
from fabdiff.nodes.launchers import find_launcher
from fabdiff.nodes.launchers.slingshot import vni_requests
from fabdiff.nodes.testbed import open_testbeds
from support.history import BUILD
from support.programs import (
    NETPIPE,
    ONCE,
    OPEN_MPI,
    OVER_LIBFABRIC,
    VERSION_AS_A_FIGURE,
    pingpong,
    under_mpich,
)
from support.running import (
    BRIEF,
    ENDLESS,
    ROOT,
    Fabdiff,
    count_trials,
    descendants,
    is_running,
    ranks_of,
    trials_in,
    wait_for,
)
from support.slurm import open_slurm, pretend_slingshot, write_script
from support.sysfs import spec_of

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="starting Slurm needs root"),
    pytest.mark.heavy,
]


@pytest.fixture(scope="module")
def slurm(public_dir):
    (directory := public_dir / "slurm").mkdir()
    with open_slurm(directory) as slurm:
        yield slurm


@pytest.fixture
def login(fabdiff, slurm):
    wait_for(lambda: not slurm.jobs())
    return Fabdiff(fabdiff.home, [*slurm.inside, *fabdiff.program])


@pytest.fixture
def commands_here(fabdiff, slurm, tmp_path, monkeypatch):
    """Let this process use Slurm's commands, and give the folder on PATH that has them."""
    slurm.write_commands(directory := tmp_path / "bin")
    monkeypatch.setenv("PATH", f"{directory}:{os.environ['PATH']}")
    monkeypatch.setenv("FABDIFF_HOME", str(fabdiff.home))
    wait_for(lambda: not slurm.jobs())
    return directory


def nodes_of(result):
    return [host["reached_as"] for host in result["hosts"]]


def test_a_comparison_asks_for_nodes_and_gives_them_back(login, slurm, plain, meddled, out):
    flags = ("--on=slurm:rdma", "--constraint=ib", "--workload=pingpong", "--wait=spin", *BRIEF)
    result = login.json("compare", plain, meddled(delay_ns=200_000), *flags, "--out", out, expect=1)
    assert (result["cells"][0]["verdict"], result["cells"][0]["turns"]) == ("worse", True)
    assert nodes_of(result) == ["n3"]  # n3 and n4 are one machine here, and count as one host
    wait_for(lambda: not slurm.jobs())


def test_inside_an_allocation_cells_spread_over_pairs_and_stay_on_theirs(
    fabdiff, slurm, plain, out
):
    inside = Fabdiff(
        fabdiff.home, [*slurm.inside, "salloc", "--nodes=4", "--exclusive", *fabdiff.program]
    )
    result = inside.brief_result(
        plain, plain, "--on=slurm", "--size=1,64,4k", "--trials=3", *ENDLESS, *BRIEF, "--out", out
    )
    pairs = defaultdict(set)
    for trial in trials_in(out):
        pairs[trial["cell"]].add(trial.get("hosts", 0))
    assert pairs == {"size=1": {0}, "default": {1}, "size=4096": {0}}
    assert nodes_of(result) == ["n1", "n3"]


def test_pairs_of_nodes_share_the_sweeps(login, plain, out):
    flags = (
        "--on=slurm",
        "--nodes=4",
        "--provider=tcp",
        "--endpoint=msg",
        "--workload=stream,read",
    )
    flags += ("--wait=yield", "--trials=1", "--long=off", "--counting=off", "--timeout=10s")
    login("survey", plain, plain, *flags, "--out", out, expect=4)
    assert {trial["status"] for trial in trials_in(out)} == {"ok"}
    assert {one.get("hosts", 0) for one in trials_in(out) if one.get("earlier_trials")} == {0, 1}


def test_four_ranks_get_a_node_each(login, plain, out):
    flags = ("--on=slurm", "--workload=incast", "--ranks=4", "--trials=1", "--counting=off")
    result = login.brief_result(plain, plain, *flags, "--out", out)
    assert nodes_of(result) == ["n1,n2,n3,n4"]
    for trial in trials_in(out):
        server, *clients = ranks_of(trial)
        assert server["messages"] == sum(client["sent"] for client in clients) > 0
        assert len(clients) == 3


def test_scenarios_run_between_two_nodes(login, plain, out):
    flags = ("--on=slurm", "--nodes=2", "--workload=scenario", "--endpoint=rdm", "--timeout=1m")
    seeds = ("--ranks=2", "--seed=1", "--trials=5")
    result = login.brief_result(plain, plain, *flags, *seeds, "--out", out)
    assert nodes_of(result) == ["n1"]  # n1 and n2 are one machine here, and count as one host
    assert [trial["status"] for trial in trials_in(out)] == ["ok"] * 10


@pytest.mark.full
def test_a_job_that_slurm_ends_is_asked_for_again_and_the_run_completes(login, slurm, plain, out):
    with login.start(
        "compare", plain, plain, "--on=slurm", "--trials=30", *ENDLESS, *BRIEF, "--out", out
    ) as harness:
        wait_for(lambda: count_trials(out) >= 3 or harness.poll() is not None)
        # A time limit ends a job in the same way, but takes minutes.
        slurm.ask("scancel", *slurm.jobs())
        _, err = harness.communicate()
    assert harness.returncode == 0, err
    assert "Asking for nodes again" in err
    done = [(trial["side"], trial["round"]) for trial in trials_in(out) if trial["status"] == "ok"]
    assert len(done) == len(set(done)) == 60


def test_a_killed_harness_gives_its_nodes_back(login, slurm, plain, out):
    with login.start(
        "compare", plain, plain, "--on=slurm", *ENDLESS, *BRIEF, "--out", out
    ) as harness:
        wait_for(lambda: count_trials(out) or harness.poll() is not None)
        assert slurm.jobs()
        children = descendants(harness.pid)
        harness.kill()
    wait_for(lambda: not slurm.jobs() and not any(map(is_running, children)))


def test_a_request_that_slurm_refuses_or_never_grants_says_so(login, slurm, plain, out):
    assert "invalid partition" in login.refuses(
        "compare", plain, plain, "--on=slurm:it's; no", "--out", out
    )
    slurm.ask("sbatch", "--nodes=4", "--exclusive", "--output=/dev/null", "--wrap=sleep 100")
    wait_for(lambda: slurm.ask("squeue", "--noheader", "--format=%T") == "RUNNING")
    login.env["SALLOC_IMMEDIATE"] = "1"
    message = login(
        "compare", plain, plain, "--on=slurm", "--queue=2s", "--out", out, expect=3
    ).stderr
    assert "Slurm gave no nodes" in message
    (blocker,) = wait_for(lambda: len(jobs := slurm.jobs()) == 1 and jobs)
    slurm.ask("scancel", blocker)


def test_the_batch_template_runs_a_night(fabdiff, login, slurm, history, tmp_path):
    history.git("update-ref", "refs/remotes/origin/main", "main")
    config, nights = tmp_path / "it's a.toml", tmp_path / 'the "nights"'
    config.write_text('trials = 2\nduration = "20ms"')
    variables = {
        "CONFIG": config,
        "LIBFABRIC": history.path,
        "BASELINE": "main",
        "BUILD": BUILD,
        "NIGHTS": nights,
    }
    variables |= {"FABDIFF_HOME": fabdiff.home, "PATH": f"{ROOT}/.venv/bin:{os.environ['PATH']}"}
    log = tmp_path / "job.log"
    slurm.ask(
        "env",
        *(f"{k}={v}" for k, v in variables.items()),
        "sbatch",
        "--wait",
        f"--output={log}",
        ROOT / "ci/templates/nightly.sbatch",
    )
    assert "warning: cells are open" in log.read_text(), "two pairs pass nothing, and fail no job"
    assert (
        json.loads((nights / "reports/latest/night.json").read_text())["baseline"]["on"] == "slurm"
    )


def test_the_users_mpirun_spreads_netpipe_over_two_nodes_with_each_version(login, plain, out):
    flags = (f"--run={OPEN_MPI} {OVER_LIBFABRIC} {NETPIPE}", *ONCE, "--out", out)
    result = login.brief_result(plain, login.version("2.6.0"), "--on=slurm", *flags)
    assert [cell["metrics"]["latency_us"]["pairs"] for cell in result["cells"]] == [1, 1, 1]
    assert result["cells"][0]["metrics"]["cpu_s"]["new"] > 0
    assert [use["hosts"] for use in result["programs"]] == [["n1", "n2"]] * 2


def test_mpich_spreads_over_two_nodes_and_only_a_private_report_names_them(fabdiff, login, out):
    new, command = login.version("2.6.0"), under_mpich(fabdiff.tool("mpich 5.0.*"))
    flags = (f"--run={command}", VERSION_AS_A_FIGURE, *ONCE, "--out", out)
    text = login.compare_briefly(new, new, "--on=slurm", *flags)
    assert "Its ranks ran on n1, n2." in text.stdout
    published = fabdiff("report", out, "--format=markdown").stdout
    assert re.search(r"Its ranks ran on host-\d, host-\d", published)
    assert not re.search(r"\bn[12]\b", published)


def test_a_program_that_uses_one_of_two_nodes_fails_with_the_cure(login, plain, out):
    flags = (f"--run={OPEN_MPI} --map-by core {OVER_LIBFABRIC} {NETPIPE}", *ONCE, "--out", out)
    (cell,) = login.json("compare", plain, plain, "--on=slurm", *flags, expect=3)["cells"]
    assert (cell["verdict"], cell["failure"]) == ("failed", "one_node")
    assert "had 2 nodes and ran on only one" in cell["reason"]
    assert "--map-by node" in cell["reason"]


def test_a_program_finds_the_job_as_its_submitter_does(login, slurm, plain, out):
    job = ("env", "SLURM_MPI_TYPE=pmi2", "salloc", "--nodes=2", "--ntasks-per-node=1", "-c2")
    script = ("sh", "-c", 'env >"$0"; exec "$@"', f"{out}.submitted")
    inside = Fabdiff(login.home, [*slurm.inside, *job, *script, *login.program])
    flags = (f'--run=env >"{out}.seen"; {OPEN_MPI} {OVER_LIBFABRIC} {NETPIPE}', *ONCE, "--out", out)
    result = inside.brief_result(plain, plain, "--on=slurm", *flags)
    assert result["programs"][0]["hosts"] == ["n1", "n2"]
    submitted, seen = (
        set(re.findall(r"^SLURM_(?!CONF).*", out.with_suffix(suffix).read_text(), re.MULTILINE))
        for suffix in (".submitted", ".seen")
    )
    assert {"SLURM_MPI_TYPE=pmi2", "SLURM_TASKS_PER_NODE=1(x2)"} <= submitted <= seen
    assert not [line for line in seen if "STEP" in line or "PROCID" in line]


def test_the_submitters_limits_and_srun_options_do_not_reach_the_agents_step(
    fabdiff, slurm, plain, out
):
    options = {
        "SLURM_CPUS_PER_TASK": "1",
        "SRUN_CPUS_PER_TASK": "1",
        "SLURM_TRES_PER_TASK": "cpu=1",
        "SLURM_EXACT": "1",
        "SLURM_EXCLUSIVE": "",
        "SLURM_LABELIO": "1",
        "SLURM_STDINMODE": "none",
        "SLURM_STDOUTMODE": "/dev/null",
        "SRUN_OUTPUT": "/dev/null",
        "SLURM_EXPORT_ENV": "NONE",
        "SLURM_MEM_PER_CPU": "1",
        "SLURM_MEM_PER_NODE": "1",
        "SLURM_TASK_PROLOG": "/bin/false",
        "SLURM_RLIMIT_CPU": "7777",
    }
    limits = ("prlimit", "--memlock=65536:", "--cpu=7777:", f"--as={2**40}:")
    job = ("salloc", "--nodes=2", "--exclusive", "env", *(f"{k}={v}" for k, v in options.items()))
    inside = Fabdiff(fabdiff.home, [*slurm.inside, *job, *limits, *fabdiff.program])
    look = f'(cat /proc/self/limits; scontrol show step; env) >"{out}.seen"; '
    inside.compare_briefly(plain, plain, "--on=slurm", *pingpong(before=look), *ONCE, "--out", out)

    seen = out.with_suffix(".seen").read_text()
    soft = dict(re.findall(r"^Max (.+?)  +(\w+)", seen, re.MULTILINE))
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    assert soft["locked memory"] == ("unlimited" if hard == resource.RLIM_INFINITY else str(hard))
    assert soft["cpu time"] != "7777"
    assert soft["address space"] != str(2**40)
    assert re.findall(r" CPUs=(\d+)", seen) == 2 * [slurm.ask("sinfo", "--noheader", "--format=%c")]
    # The user's own program still finds the job's variables.
    assert "SLURM_CPUS_PER_TASK=1" in seen.splitlines()


def test_a_node_with_another_libc_or_architecture_is_told_from_a_bad_tmpdir(commands_here):
    def failure(command, agent):
        altered = dataclasses.replace(command, first_input=agent)
        with Node(altered) as node, pytest.raises(NodeLostError) as error:
            node.await_agent()
        assert "inside a job" in str(error.value)
        assert "TMPDIR" not in str(error.value)
        return str(error.value)

    with find_launcher(spec_of(on="slurm")).commands(1) as (step,):
        agent = step.first_input
        assert "n1 has an older" in failure(step, agent.replace(b"GLIBC_2.", b"GLIBC_9."))
        write_script(commands_here / "uname", "echo vax")
        # Bytes 18 and 19 of an ELF file name its architecture.
        message = failure(step, agent[:18] + b"\x4b\0" + agent[20:])
        assert "its architecture is vax" in message
        assert "n1 has another architecture" in message


ON_REQUEST = "vnis=1024-2047,job_vni=user,single_node_vni=user"
BOTH = ["single_node_vni", "job_vni"]


@pytest.mark.parametrize("allowed", [True, False])
def test_slingshot_steps_get_the_jobs_vni_first_or_start_with_a_warning(
    commands_here, monkeypatch, caplog, allowed
):
    pretend_slingshot(commands_here, ON_REQUEST if allowed else "")
    monkeypatch.setenv("SLURM_NETWORK", "depth=4")
    settings = spec_of(on="slurm", axes={"provider": ["cxi"]})
    with open_testbeds(find_launcher(settings), settings, 2, 1) as ((testbed,), _):
        seen = [node.run(["printenv", "SLINGSHOT_VNIS"]).output for node in testbed.nodes]
    assert [vnis.startswith(b"7,") for vnis in seen] == [allowed, allowed]
    assert ("share no VNI" in caplog.text) != allowed
    of_job, of_step = (f"--network={own}{','.join(BOTH)}" for own in ("", "depth=4,"))
    asked = (commands_here / "asked").read_text().split()
    assert asked == ([of_job, of_step, of_step] if allowed else [])


@pytest.mark.parametrize(
    ("parameters", "case", "expected"),
    [
        (ON_REQUEST, "in a job", BOTH),
        (ON_REQUEST, "programs", BOTH),
        (ON_REQUEST, "stepmgr", BOTH),
        (ON_REQUEST, "stepmgr, in a job", []),
        (ON_REQUEST, "stepmgr, programs", []),
        ("job_vni=all,single_node_vni=user", "", ["single_node_vni"]),
        ("job_vni,single_node_vni", "", []),
        ("job_vni=none,single_node_vni=user", "", []),
        ("job_vni=user", "", []),
    ],
)
def test_only_vnis_that_slurm_can_grant_are_asked_for(
    commands_here, monkeypatch, parameters, case, expected
):
    pretend_slingshot(commands_here, parameters, "enable_stepmgr" if "stepmgr" in case else "")
    if case == "stepmgr, in a job":
        monkeypatch.setenv("SLURM_STEPMGR", "n1")
    assert vni_requests(in_a_job="in a job" in case, runs_programs="programs" in case) == expected
