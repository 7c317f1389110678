"""The binary against a server that drops, stalls and refuses."""

import bz2
import gzip
import json
import lzma
import random
import re
import signal
import subprocess

import pytest

TEXT = random.Random(1).randbytes(30_000).hex("\n", 20).encode() + b"\n"
NO_KEYS = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])


def run(server, *arguments, **variables):
    command = ["hashfold", *map(str, arguments)]
    return subprocess.run(command, env=server.environment(**variables), capture_output=True)


def failure(server, *arguments, **variables):
    done = run(server, *arguments, **variables)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1), done.stderr
    return done.stderr.decode()


def test_a_download_resumes_for_as_long_as_bytes_arrive(fake_s3):
    fake_s3.objects["a"] = TEXT
    fake_s3.bytes_before_drop = lambda offset: len(TEXT) // 12
    done = run(fake_s3, "uniq", "s3://bucket/a")
    assert (done.stdout, done.stderr) == (TEXT, b"")
    tags = [it.headers["If-Match"] for it in fake_s3.requests if it.command == "GET"]
    assert len(tags) > 11
    assert len(set(tags)) == 1


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_a_network_failure_is_not_called_damage(fake_s3, compress):
    fake_s3.objects["a"] = compress(TEXT)
    fake_s3.bytes_before_drop = lambda offset: 20_000
    # The client does not try again after this status, which keeps the test short.
    fake_s3.intercept = lambda request: "=20000-" in request.headers.get("Range", "") and (501,)
    message = failure(fake_s3, "count", "s3://bucket/a")
    assert "broke off at byte 20000" in message
    assert "501" in message
    assert "damaged" not in message


def test_a_download_does_not_resume_in_another_version(fake_s3):
    def replace(offset):
        fake_s3.objects["a"] = TEXT.upper()
        return 20_000

    fake_s3.objects["a"], fake_s3.bytes_before_drop = TEXT, replace
    assert "the file changed" in failure(fake_s3, "count", "s3://bucket/a")


def test_an_error_keeps_its_cause(fake_s3):
    body = "<Error><Code>ExpiredToken</Code><Message>Too old.</Message><Token>hush</Token></Error>"
    fake_s3.intercept = lambda request: (400, body)
    message = failure(fake_s3, "count", "s3://bucket/a")
    assert message.endswith("400 Bad Request: ExpiredToken: Too old\n")

    fake_s3.intercept = lambda request: (301,)
    assert "set AWS_REGION" in failure(fake_s3, "count", "s3://bucket/a")
    assert "AWS_ALLOW_HTTP" in failure(fake_s3, "count", "s3://bucket/a", AWS_ALLOW_HTTP=None)
    fake_s3.shutdown()
    fake_s3.server_close()
    assert "Connection refused" in failure(fake_s3, "count", "s3://bucket/a")


@pytest.mark.parametrize("source", ["instance", "container"])
def test_the_credentials_of_a_role_are_fetched(fake_s3, tmp_path, source):
    role = {"AccessKeyId": "ROLE", "SecretAccessKey": "s", "Token": "t"}
    role = json.dumps({**role, "Expiration": "2999-01-01T00:00:00Z"})
    listing = "latest/meta-data/iam/security-credentials/"
    answers = {"latest/api/token": "t", listing: "name", listing + "name": role, "role": role}
    fake_s3.objects["a"] = b"a\n"
    fake_s3.intercept = lambda request: request.key in answers and (200, answers[request.key])
    (tmp_path / "token").write_text("t")
    container = {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{fake_s3.url}/role",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(tmp_path / "token"),
    }
    variables = NO_KEYS | (container if source == "container" else {})
    assert run(fake_s3, "uniq", "s3://bucket/a", **variables).stdout == b"a\n"
    assert fake_s3.requests[0].key == {"instance": "latest/api/token", "container": "role"}[source]
    assert "Credential=ROLE/" in fake_s3.requests[-1].headers["Authorization"]


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM, "stdin"])
def test_a_task_that_is_ended_aborts_its_upload(fake_s3, tmp_path, ending):
    (tmp_path / "in").write_text(random.Random(1).randbytes(10 << 20).hex("\n", 500))
    work = "--work=s3://bucket/work"
    run(fake_s3, "stage", "plan", work, "--", "sort", "-o", tmp_path / "out", tmp_path / "in")
    fake_s3.intercept = lambda request: "partNumber" in request.query and fake_s3.stall()
    command = ["hashfold", "stage", "scatter", work, "--task=0"]
    command += ["--end-with-stdin"] if ending == "stdin" else []
    with subprocess.Popen(command, env=fake_s3.environment(), stdin=subprocess.PIPE) as task:
        assert fake_s3.stalled.wait(60)
        assert fake_s3.uploads == {"work/scatter-00000"}
        task.stdin.close() if ending == "stdin" else task.send_signal(ending)
        assert task.wait(60) < 0
    assert not fake_s3.uploads


def test_a_task_that_outlives_its_job_leaves_nothing(fake_s3):
    fake_s3.objects["a"], work = b"a\n", "--work=s3://bucket/work"
    run(fake_s3, "stage", "plan", work, "--", "sort", "-o", "s3://bucket/out", "s3://bucket/a")

    def clean_first(request):
        if request.command == "PUT":
            run(fake_s3, "stage", "clean", work)

    fake_s3.intercept = clean_first
    assert "has ended" in failure(fake_s3, "stage", "scatter", work, "--task=0")
    assert list(fake_s3.objects) == ["a"]


@pytest.mark.parametrize("kibibytes", [4400, 4850, 7100])
def test_the_budget_that_a_task_asks_for_is_enough(fake_s3, kibibytes):
    def scatter(memory):
        work, job = f"--work=s3://bucket/{memory}", ["sort", "-o", f"s3://bucket/out-{memory}"]
        run(fake_s3, "stage", "plan", work, "--", *job, "-m", memory, "s3://bucket/a")
        return run(fake_s3, "stage", "scatter", work, "--task=0").stderr.decode()

    fake_s3.objects["a"] = b"a\n" + b"x" * (kibibytes << 10)
    assert scatter(re.search(r"needs --memory (\w+)", scatter("88M"))[1]) == ""


def test_two_jobs_cannot_both_take_an_output(fake_s3):
    def plan(work):
        return "stage", "plan", work, "--", "sort", "-o", "s3://bucket/out", "s3://bucket/a"

    def overtake(request):
        if request.command == "PUT":
            fake_s3.intercept = lambda request: None
            run(fake_s3, *plan("--work=s3://bucket/first"))

    fake_s3.objects["a"], fake_s3.intercept = b"a\n", overtake
    assert "exists" in failure(fake_s3, *plan("--work=s3://bucket/second"))
    assert sorted(key.split("/")[0] for key in fake_s3.objects) == ["a", "first", "out"]
