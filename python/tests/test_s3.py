"""Inputs, work and outputs in S3."""

import gzip
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from hashfold.job import Layout, planned
from hashfold.spark import Cluster, HashfoldError
from support import one_machine


def keys(s3, prefix):
    found = re.findall("<Key>(.*?)</Key>", s3("GET", "?list-type=2").decode())
    return [key for key in found if key.startswith(prefix)]


@pytest.fixture(scope="module")
def objects(s3, urls):
    s3("PUT", "/in/a", Path(urls[0]).read_bytes())
    s3("PUT", "/in/b.gz", gzip.compress(Path(urls[1]).read_bytes()))
    return ["s3://bucket/in/a", "s3a://bucket/in/b.gz"]


@pytest.mark.parametrize("command", ["count", "uniq", "intersect", "sort"])
def test_jobs_read_and_write_objects(spark, s3, objects, urls, command):
    expected = one_machine(command, *urls)
    assert one_machine(command, *objects) == expected

    cluster = Cluster(spark, split_size="2M", partitions=2)
    parts = getattr(cluster, command)(objects, f"s3://bucket/{command}").parts
    assert b"".join(s3("GET", f"/{command}/{part}") for part in parts) == expected
    assert keys(s3, f"{command}/") == [f"{command}/{name}" for name in ["_SUCCESS", *parts]]
    # A speculative copy of a late task may not have removed its run yet.
    assert not [key for key in keys(s3, f"{command}.work") if re.search("plan|scatter", key)]
    with pytest.raises(HashfoldError, match="exists"):
        getattr(cluster, command)(objects, f"s3://bucket/{command}")


def test_an_object_is_never_taken_for_a_new_folder(s3, tmp_path):
    s3("PUT", "/kept.txt", b"mine\n")
    (tmp_path / "taken").mkdir()
    kept, new = "s3://bucket/kept.txt", "s3://bucket/new"
    cases = [(kept, new), (f"{kept}/", new), (new, kept), (new, "s3a://bucket/kept.txt")]
    for output, work in [*cases, (kept, str(tmp_path / "taken"))]:
        arguments = ["uniq", "-o", output, kept]
        with (
            pytest.raises(HashfoldError, match=r"kept\.txt/?: it exists"),
            planned(arguments, output, Layout(work=work)),
        ):
            pass
    assert s3("GET", "/kept.txt") == b"mine\n"
    assert not keys(s3, "new")


def test_clean_leaves_an_object_that_has_come_since(fake_s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT", fake_s3.url)
    fake_s3.objects["in"], output = b"a\n", "s3://bucket/out"
    others = dict.fromkeys(["in", "out", "out/part-00000", "work", "work/notes"], b"a\n")
    arguments = ["uniq", "-o", output, "s3://bucket/in"]
    with planned(arguments, output, Layout(work="s3://bucket/work")):
        fake_s3.objects |= others
    assert fake_s3.objects == others


def test_the_names_of_a_cleaned_job_are_free_again(objects):
    output, layout = "s3a://bucket/again", Layout(work="s3a://bucket/again-work")
    for _ in range(2):
        with planned(["uniq", "-o", output, *objects], output, layout) as job:
            assert job.stages[0] == ("scatter", 1)


def test_large_results_go_up_in_several_parts(spark, s3, tmp_path):
    (tmp_path / "in").write_text(random.Random(1).randbytes(10 << 20).hex("\n", 50))
    Cluster(spark).sort([tmp_path / "in"], "s3://bucket/large")
    assert s3("GET", "/large/part-00000") == one_machine("sort", tmp_path / "in")


def test_an_object_that_changes_is_an_error(spark, s3, tmp_path):
    s3("PUT", "/changing", b"a\nb\n")
    output = str(tmp_path / "out")
    with planned(["count", "-o", output, "s3://bucket/changing"], output, Layout()) as job:
        s3("PUT", "/changing", b"a\nc\n")
        with pytest.raises(HashfoldError, match="changing: the file changed"):
            job.run(spark)
    assert not list(tmp_path.iterdir())


def test_failures_name_their_cause_and_no_secret(objects):
    def failure(name, **variables):
        environment = {key: value for key, value in (os.environ | variables).items() if value}
        done = subprocess.run(
            ["hashfold", "count", name], env=environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert name in done.stderr
        return done.stderr

    assert "no such object" in failure("s3://bucket/missing")
    refusal = failure(
        objects[0], AWS_SECRET_ACCESS_KEY="wrong-secret", AWS_SESSION_TOKEN="some-token"
    )
    assert "403" in refusal
    assert not re.search("wrong-secret|some-token|tester", refusal)
    none = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
    assert "403" in failure(objects[0], **none, AWS_SKIP_SIGNATURE="true")
