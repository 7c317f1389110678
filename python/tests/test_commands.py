"""Each command on the mini-cluster gives what it does on one machine."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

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
            {"keys": Keys(field="-1"), "order": "key", "format": "jsonl"},
            "-f -1 --order key --format jsonl",
        ),
        ("top", {"rows": 50}, "-n 50"),
        ("dups", {"min_count": 3}, "--min-count 3"),
        ("dups", {"locate": True}, "--locate"),
        ("uniq", {"keep": "last"}, "--keep last"),
        ("intersect", {"all": True}, "--all"),
        ("diff", {}, ""),
        ("sort", {"keys": Keys(regex=r" (\d+)"), "reverse": True}, r"-r --regex \s(\d+)"),
        ("sort", {"gnu": ["-k2,2nr", "-s"]}, "-k2,2nr -s"),
        ("sort", {"keys": Keys(field="2:num:desc"), "limit": 9}, "--field 2:num:desc --limit 9"),
        (
            "uniq",
            {"keys": Keys(field="1", where=["2>9"]), "keep": "max:2"},
            "--field 1 --where 2>9 --keep max:2",
        ),
        (
            "join",
            {"keys": Keys(field="1", other_field="1", where=["2>0"]), "left": True, "add": ["2"]},
            "--field 1 --where 2>0 --left --add 2",
        ),
    ],
)
def test_the_parts_are_the_bytes_of_one_machine(cluster, urls, tmp_path, command, options, flags):
    result = getattr(cluster, command)(urls, tmp_path / "out", **options)
    assert joined(tmp_path / "out") == one_machine(command, *flags.split(), *urls)
    assert len(result.parts) > 1 or command == "top" or "limit" in options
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
    inputs = [tmp_path / name for name in ("plain.nq", "terms.nt", "prefixed.trig", "iris.ttl")]
    result = cluster.tdbload(inputs, tmp_path / "ours", jena="6.2")
    (tmp_path / "notices").write_text(" ".join(["", *result.notices]))
    run("hashfold", "tdbload", "--jena", "6.2", "--loc", "local", *inputs)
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


@pytest.mark.oldest
@pytest.mark.parametrize("above", ["", "\ufeff", "\ufeffSales of 2024\n\n"])
def test_spark_reads_every_row_of_a_table(spark, tmp_path, above):
    # Parts are divided at the frames of runs, so with fewer rows one part could get them all.
    rows = [(f"{number}", f"city {number * 7919 % 45_000}") for number in range(60_000)]
    inputs = [tmp_path / name for name in ("a.csv", "empty.csv", "b.csv")]
    for path, own in zip(inputs, [rows[:30_000], [], rows[30_000:]], strict=True):
        path.write_text(above + "id,city\n" + "".join(f"{id},{city}\n" for id, city in own))
    cluster, keys = Cluster(spark, split_size="1", partitions=3), Keys(column=["city"])

    def read(name, columns, **options):
        assert sum(part.stat().st_size > 20 for part in (tmp_path / name).glob("part-*")) > 1
        frame = spark.read.csv(str(tmp_path / name), header=True, **options)
        assert frame.columns == columns
        return sorted(map(tuple, frame.collect()))

    cluster.uniq(inputs, tmp_path / "uniq", keys=keys)
    assert read("uniq", ["id", "city"]) == sorted(rows[:45_000])
    assert read("uniq", ["id", "city"], multiLine=True) == sorted(rows[:45_000])
    if not above:
        cluster.sort(inputs, tmp_path / "sort", keys=keys)
        assert read("sort", ["id", "city"]) == sorted(rows)
        cluster.count(inputs, tmp_path / "count", keys=keys, format="csv")
        counts = Counter(city for _, city in rows)
        assert read("count", ["count", "key"]) == sorted((f"{n}", it) for it, n in counts.items())


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ('id,name\n1,"a\nb"\n1,"a\nb"\n', Keys(csv=True), 'id,name\n1,"a\nb"\n'),
        (
            '1,"Lee, Al"\n2,"Lee, Bo"\n3,"Lee, Al"\n',
            Keys(csv=True, no_header=True, field="2"),
            '1,"Lee, Al"\n2,"Lee, Bo"\n',
        ),
        (
            "IBAN;XX00;\n;;\nDate;Payee;IBAN\n1;Tea;XX11\n1;Gas;XX22\n",
            Keys(column=["IBAN"], header_line=3),
            "Date;Payee;IBAN\n1;Tea;XX11\n1;Gas;XX22\n",
        ),
        (
            'id,item\n1,"24\\", wide"\n2,"24\\", wide"\n',
            Keys(column=["item"], escape="\\"),
            'id,item\n1,"24\\", wide"\n',
        ),
        (
            "id,to\n1,\\N\n2,\\N\n3,NA\n4,NA\n5,x\n6,x\n",
            Keys(column=["to"], null=["\\N", "NA"]),
            "id,to\n1,\\N\n2,\\N\n3,NA\n4,NA\n5,x\n",
        ),
    ],
)
def test_tables_are_read_as_their_keys_say(cluster, tmp_path, text, keys, expected):
    (tmp_path / "in").write_text(text)
    cluster.uniq([tmp_path / "in"], tmp_path / "out", keys=keys)
    assert joined(tmp_path / "out").decode() == expected


def test_spark_reads_every_element_of_an_array(spark, tmp_path):
    inputs = [tmp_path / name for name in "abc"]
    for path, ids in zip(inputs, [(1, 2), (2, 1), (3, 4)], strict=True):
        path.write_text(json.dumps([{"id": id} for id in ids], indent=1))
    result = Cluster(spark, split_size="1").uniq(inputs, tmp_path / "out", keys=Keys(json=["id"]))
    assert len(result.parts) == 3
    frame = spark.read.json(str(tmp_path / "out"), multiLine=True, mode="FAILFAST")
    assert sorted(row.id for row in frame.collect()) == [1, 2, 3, 4]


def test_rejects_are_those_of_one_machine(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").write_text(('{"a": 1}\n' * 20 + "oops\n") * 3)
    keys = Keys(json=["a"], rejects=Path("ours"))
    result = Cluster(spark, split_size="200", partitions=1).count(["in"], "out", keys=keys)
    assert joined(tmp_path / "out") == one_machine("count", "--json=a", "--rejects=local", "in")
    assert Path("ours").read_text() == Path("local").read_text()
    assert result.stats["bad_records"] == Path("ours").read_text().count("\toops\n") == 3


def test_a_load_is_lenient_unless_strict(spark, tmp_path):
    data, rejects = tmp_path / "in.nt", tmp_path / "rejects"
    data.write_text('<urn:s> <urn:p> "x" .\n' * 4 + '<urn:s> <urn:p> "x"@zh-classical .\n')
    cluster = Cluster(spark, split_size="60", partitions=1)
    assert cluster.tdbload([data], tmp_path / "all", jena="6.2").stats["triples"] == 2
    result = cluster.tdbload([data], tmp_path / "sound", jena="6.2", strict=True, rejects=rejects)
    assert result.stats["triples"] == 1
    assert rejects.read_text().startswith(f"{data}:5")
