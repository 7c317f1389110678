"""hashfold-spark, which starts a Spark of its own, and the ways in which it ends."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from hashfold.cli import output_of
from hashfold.job import HashfoldError, find_binary
from support import REPOSITORY, joined, one_machine

COMMAND = [sys.executable, "-m", "hashfold.cli", "--conf", "spark.ui.enabled=false"]


@contextmanager
def started(*arguments, env=None, command=COMMAND):
    with subprocess.Popen(
        [*command, *map(str, arguments)],
        cwd=REPOSITORY / "python",
        env=env,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as driver:
        try:
            yield driver
        finally:
            driver.kill()


def run(*arguments):
    with started(*arguments) as driver:
        _, stderr = driver.communicate(timeout=180)
        return driver.returncode, stderr


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds()


def scatters_of(folder):
    """The arguments of each running scatter whose work is in `folder`, by its process's folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            if words[1:3] == ["stage", "scatter"] and words[6].startswith(f"{folder}/"):
                found[process] = words
    return found


@pytest.mark.oldest
def test_the_command_runs_on_local_spark(urls, tmp_path):
    output = (tmp_path / "o t").as_uri()
    _, stderr = run("top", "-n", "3", "--stats", "-o", output, "--partitions", "2", *urls)
    assert stderr.startswith('{"') and '"shuffled_bytes"' in stderr, stderr
    assert joined(tmp_path / "o t") == one_machine("top", "-n", "3", *urls)
    assert os.listdir(tmp_path) == ["o t"]


def test_the_options_for_tables_reach_the_tasks(tmp_path):
    (tmp_path / "in").write_text('to,x\nid,to\n1,"a\\""\n2,"a\\""\n3,NA\n4,NA\n5,x,y,z\n')
    options = ["--csv", "--field", "2", "--header-line", "2", "--escape", "\\", "--null", "NA"]
    options += ["--rejects", tmp_path / "bad", "-qi"]
    status, stderr = run("uniq", *options, "-o", tmp_path / "out", tmp_path / "in")
    assert status == 0, stderr
    assert joined(tmp_path / "out") == b'id,to\n1,"a\\""\n3,NA\n4,NA\n'
    assert "5,x,y,z" in (tmp_path / "bad").read_text()


def test_a_slip_shows_before_spark_starts(urls, tmp_path):
    assert run("top", "--nonsense", "-o", tmp_path / "out", *urls)[0] == 2
    assert run("sort", "-hn", "-o", tmp_path / "out", *urls)[0] == 2
    assert "gs://bucket/out: the scheme" in run("top", "-o", "gs://bucket/out", *urls)[1]
    assert "beside the bucket" in run("top", "-o", "s3://bucket/", *urls)[1]


@pytest.mark.oldest
@pytest.mark.parametrize("master", ["nonsense", "local[x]"])
def test_a_wrong_master_is_one_line(urls, tmp_path, master):
    status, stderr = run("count", "--master", master, "-o", tmp_path / "out", *urls)
    assert (status, stderr.count("\n")) == (1, 1), stderr
    assert "Master" in stderr and "--master" in stderr, stderr
    assert not os.listdir(tmp_path)


def test_a_job_without_executors_says_so(urls, tmp_path):
    master = ["--master", "local-cluster[1,1,1024]", "--conf", "spark.executor.cores=2"]
    with started("count", *master, "-o", tmp_path / "out", *urls) as driver:
        assert "hashfold: the job has had no executors" in driver.stderr.readline()
        driver.terminate()
        assert driver.communicate(timeout=60)[1] == "hashfold: stopped by SIGTERM\n"
    assert not os.listdir(tmp_path)


@contextmanager
def stalled_job(fake_s3, tmp_path):
    """A job whose only scatter waits for its input, and that task's process."""
    fake_s3.objects["a"], jobs = b"a\n" * 50_000, tmp_path / "jobs"
    # Planning asks only for its start.
    fake_s3.intercept = lambda it: it.headers["Range"] == "bytes=0-99999" and fake_s3.stall()
    jobs.mkdir()
    arguments = ["--conf", f"spark.local.dir={tmp_path}/disk", "-o", jobs / "out", "s3a://bucket/a"]
    # Spark tries a task twice, so that the job outlives a worker.
    with started(
        "count", "--master", "local[1,2]", *arguments, env=fake_s3.environment()
    ) as driver:
        assert fake_s3.stalled.wait(120)
        [(task, words)] = scatters_of(jobs).items()
        assert words[words.index("--temp-dir") + 1].startswith(f"{tmp_path}/disk/")
        yield driver, task
        assert eventually(lambda: not scatters_of(jobs) and not os.listdir(jobs))


@pytest.mark.parametrize(
    "number", [signal.SIGHUP, pytest.param(signal.SIGINT, marks=pytest.mark.oldest)]
)
def test_a_signal_from_the_terminal_is_one_line_and_leaves_nothing(fake_s3, tmp_path, number):
    with stalled_job(fake_s3, tmp_path) as (driver, _):
        os.killpg(driver.pid, number)
        assert driver.communicate(timeout=60)[1] == f"hashfold: stopped by {number.name}\n"
        assert driver.returncode == 128 + number
        assert not os.listdir(tmp_path / "jobs")


def test_a_task_dies_with_its_worker(fake_s3, tmp_path):
    with stalled_job(fake_s3, tmp_path) as (driver, task):
        worker = int((task / "stat").read_text().rsplit(") ")[-1].split()[1])
        os.kill(worker, signal.SIGKILL)
        assert eventually(lambda: task not in scatters_of(tmp_path))
        assert driver.poll() is None
        fake_s3.released.set()
        assert driver.communicate(timeout=60)[1] == ""
        shutil.rmtree(tmp_path / "jobs/out")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_a_program_that_is_killed_leaves_nothing(urls, tmp_path, number):
    program = """if True:
        import sys, time
        from hashfold.job import Layout, planned
        with planned(["count", "-o", *sys.argv[1:]], sys.argv[1], Layout()):
            time.sleep(100)"""
    with started(tmp_path / "out", *urls, command=[sys.executable, "-c", program]) as driver:
        assert eventually(lambda: os.listdir(tmp_path))
        os.killpg(driver.pid, number)
        assert eventually(lambda: not os.listdir(tmp_path))


def test_no_message_sends_users_to_a_package_index(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(HashfoldError, match=r"`pip install \.`"):
        find_binary()
    for source in (REPOSITORY / "python/hashfold").glob("*.py"):
        assert "install hashfold" not in source.read_text().replace("'", "")


@pytest.mark.parametrize(
    "words", ["sort -ro OUT", "sort -udroOUT", "count -do -o OUT", "sort --output=OUT"]
)
def test_the_output_is_found_among_other_options(words):
    assert output_of([*words.split(), "F"]) == "OUT"
