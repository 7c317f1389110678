"""Each command on the mini-cluster gives what it does on one machine."""

import subprocess
import sys

import pytest

from hashfold.spark import Cluster, HashfoldError, Keys
from support import REPOSITORY, joined, one_machine


@pytest.fixture
def cluster(spark):
    return Cluster(spark, memory="128M", split_size="1500K", partitions=3)


@pytest.mark.parametrize(
    ("command", "options", "flags"),
    [
        ("count", {}, ""),
        (
            "count",
            {"keys": Keys(field="-1"), "order": "key", "format": "csv"},
            "-f -1 --order key --format csv",
        ),
        ("top", {"rows": 50}, "-n 50"),
        ("dups", {"min_count": 3}, "--min-count 3"),
        ("dups", {"locate": True}, "--locate"),
        ("uniq", {"keep": "last"}, "--keep last"),
        ("intersect", {"all": True}, "--all"),
        ("diff", {}, ""),
        ("sort", {"keys": Keys(regex=r" (\d+)"), "reverse": True}, r"-r --regex \s(\d+)"),
    ],
)
def test_the_parts_are_the_bytes_of_one_machine(cluster, urls, tmp_path, command, options, flags):
    result = getattr(cluster, command)(urls, tmp_path / "out", **options)
    assert joined(tmp_path / "out") == one_machine(command, *flags.split(), *urls)
    assert len(result.parts) > 1 or command == "top"
    assert result.stats["records"] == 120_000
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def write_shards(folder, shards):
    paths = [folder / f"shard{number}" for number in range(len(shards))]
    for path, counts in zip(paths, shards, strict=True):
        path.write_text("".join(f"{key}\n" * count for key, count in counts.items()))
    return paths


def test_the_top_is_not_made_of_the_tops_of_shards(spark, tmp_path):
    shards = [{"a": 49, "b": 50, "c": 2, "d": 1}, {"a": 9, "b": 1, "c": 11, "d": 10}]
    Cluster(spark, split_size="204", partitions=2).top(
        write_shards(tmp_path, shards), tmp_path / "two", rows=2
    )
    assert joined(tmp_path / "two") == b"58\ta\n51\tb\n"

    shards = [{**{f"{shard}-{key}": 5 for key in range(10)}, "all": 4} for shard in range(3)]
    Cluster(spark, split_size="216", partitions=2).top(
        write_shards(tmp_path, shards), tmp_path / "one", rows=1
    )
    assert joined(tmp_path / "one") == b"12\tall\n"


def test_jena_reads_the_database_as_it_does_its_own(cluster, tmp_path):
    def run(*command):
        subprocess.run([*map(str, command)], cwd=tmp_path, check=True)

    jena = REPOSITORY / "scripts/jena"
    run(sys.executable, jena / "make_data.py", "6.2", ".")
    inputs = [tmp_path / name for name in ("plain.nq", "terms.nt", "prefixed.trig")]
    result = cluster.tdbload(inputs, tmp_path / "ours", jena="6.2", lenient=True)
    (tmp_path / "notices").write_text(" ".join(["", *result.notices]))
    run("hashfold", "tdbload", "--jena", "6.2", "--lenient", "--loc", "local", *inputs)
    dumps = [
        sorted(
            subprocess.check_output(
                [jena / "run", "6.2", "tdb2.tdbdump", "--loc", tmp_path / name]
            ).splitlines()
        )
        for name in ("ours", "local")
    ]
    # Turtle's anonymous nodes get random labels.
    ours, local = ([line for line in dump if b"_:B2x" not in line] for dump in dumps)
    assert ours == local
    assert len(dumps[0]) == len(dumps[1]) == result.stats["triples"] + result.stats["quads"]
    run(jena / "run", "6.2", "tdb2.tdbloader", "--loc", "theirs", *inputs)
    run(jena / "run", "6.2", jena / "Compare.java", ".")


def test_a_failed_job_leaves_nothing(cluster, tmp_path):
    (tmp_path / "in").write_text('{"a": 1}\n' * 300_000 + "oops\n")
    with pytest.raises(HashfoldError, match=r"in:300001: .*--skip-bad"):
        cluster.count([tmp_path / "in"], tmp_path / "out", keys=Keys(json=["a"]))
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    with pytest.raises(HashfoldError, match="exists"):
        cluster.count([tmp_path / "in"], tmp_path)


def test_the_command_runs_on_local_spark(urls, tmp_path):
    def run(*arguments):
        command = [
            sys.executable,
            "-m",
            "hashfold.cli",
            "--conf",
            "spark.ui.enabled=false",
            *arguments,
        ]
        return subprocess.run(command, cwd=REPOSITORY / "python", capture_output=True, text=True)

    done = run("top", "-n", "3", "--stats", "-o", tmp_path / "out", "--partitions", "2", *urls)
    assert '"shuffled_bytes"' in done.stderr.splitlines()[-1], done.stderr
    assert joined(tmp_path / "out") == one_machine("top", "-n", "3", *urls)
    assert run("top", "--nonsense", "-o", tmp_path / "other", *urls).returncode == 2
