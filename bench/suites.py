"""What the benchmark measures. A new suite is one more entry in SUITES."""

from collections.abc import Sequence
from dataclasses import replace

from case import Case, Suite
from contenders import (
    AWK,
    CLICKHOUSE,
    COREUTILS,
    DUCKDB,
    HIST,
    HUNIQ,
    POLARS,
    RUNIQ,
    ZET,
    Contender,
)
from core_suites import CORE_SUITES
from corpus import (
    API,
    CSV,
    FEW,
    FEWER_URLS,
    FOUR_GB_FILES,
    IPV4,
    JSON,
    LOG,
    MUCH_RDF,
    QUERIES,
    RDF,
    SPARSE,
    TEN_QUERY_FILES,
    TWO_URL_FILES,
    URLS,
    WORDS,
)
from in_stages import InStages
from inputs import Compressed, Input, LinuxSource
from job import Job, Key
from loaders import DISTINCT_LINES, LOADERS, TDBLOAD, XLOADER
from on_spark import HASHFOLD_ON_SPARK, SPARK_SQL
from scale_suites import SCALE_SUITES
from targets import (
    DatabaseNoLargerThan,
    FasterOrNearWc,
    FasterThanPeers,
    HeapWithinBudget,
    NoSlowerThan,
    ProcessorTimeAtMost,
    ResidentWithinBudget,
    SpillsAtMost,
    Target,
)
from type_suites import TYPE_SUITES
from variants import BESIDE_WC

SQL_PEERS = (CLICKHOUSE, POLARS, DUCKDB)
PEERS_WITH_A_CAP = (DUCKDB, COREUTILS, CLICKHOUSE)
RESIDENT = ResidentWithinBudget()

COUNT_QUERIES, COUNT_URLS = Job("count", (QUERIES,)), Job("count", (URLS,))
COUNT_IN_1G = replace(COUNT_QUERIES, budget_mib=1024)
TOP_100 = Job("top", (WORDS,), top_rows=100)
DUPS, UNIQ, SORT = (Job(command, (URLS,)) for command in ("dups", "uniq", "sort"))
INTERSECT, DIFF = (Job(command, TWO_URL_FILES) for command in ("intersect", "diff"))
LOAD = Job("tdbload", (RDF,))


def in_256m(job: Job, *targets: Target, peers: Sequence[Contender] = ()) -> Case:
    return Case(replace(job, budget_mib=256), [*targets, RESIDENT], peers)


def ten_compressed_files(suffix: str) -> tuple[Input, ...]:
    tenth = replace(QUERIES, lines=QUERIES.lines // 10)
    return tuple(Compressed(replace(tenth, seed=seed), suffix) for seed in range(1, 11))


def resident_size_cases(*jobs: Job) -> list[Case]:
    return [
        Case(replace(job, budget_mib=budget, piped=piped), [RESIDENT], timed=False)
        for job in jobs
        for budget in (16, 64, 256)
        for piped in (False, True)
    ]


def in_stages(plain: Case) -> Case:
    job, target = replace(plain.job, staged=True), ProcessorTimeAtMost(2, plain.job)
    return replace(plain, job=job, targets=[target], ours=InStages(plain.ours))


SUITES = (
    Suite(
        "count-ample",
        "counting",
        "`count` and `top` with ample memory",
        [
            case
            for source in (FEW, WORDS, QUERIES, URLS, IPV4, API)
            for case in (
                Case(
                    Job("count", (source,)),
                    [FasterOrNearWc(4, 2)],
                    [*SQL_PEERS, COREUTILS],
                    ours=BESIDE_WC,
                ),
                # Coreutils would do the same work as for `count`, and is far behind.
                Case(Job("top", (source,)), [FasterThanPeers(3)], SQL_PEERS),
            )
        ],
    ),
    Suite(
        "count-capped",
        "counting",
        "`count` in 256 MiB",
        [
            case
            for job in (COUNT_QUERIES, COUNT_URLS)
            for case in (
                Case(job),
                in_256m(job, FasterThanPeers(6), NoSlowerThan(2, job), peers=PEERS_WITH_A_CAP),
            )
        ],
    ),
    Suite(
        "count-resident",
        "counting",
        "Peak resident size of `count` and `top`",
        resident_size_cases(COUNT_QUERIES, COUNT_URLS, Job("top", (QUERIES,)), Job("top", (URLS,))),
    ),
    Suite(
        "count-1m",
        "counting",
        "`top` and `count` in 1 MiB",
        [
            Case(TOP_100),
            Case(replace(TOP_100, budget_mib=1), [HeapWithinBudget(), NoSlowerThan(3, TOP_100)]),
            Case(Job("count", (FEWER_URLS,), budget_mib=1), [HeapWithinBudget()], timed=False),
        ],
    ),
    Suite(
        "count-linux",
        "counting",
        "Real text: the Linux source",
        [
            Case(
                Job("count", (LinuxSource(),), budget_mib=128, flags=("--raw",)),
                [FasterThanPeers(), RESIDENT],
                [COREUTILS],
                referee=COREUTILS,
            )
        ],
    ),
    Suite(
        "count-ten-files",
        "counting",
        "Ten files against one",
        [
            Case(COUNT_IN_1G, [RESIDENT]),
            Case(
                replace(COUNT_IN_1G, inputs=TEN_QUERY_FILES),
                [NoSlowerThan(1.5, COUNT_IN_1G, "one file's time per byte"), RESIDENT],
                referee=COREUTILS,
            ),
        ],
        bulky_inputs=TEN_QUERY_FILES[1:],
    ),
    Suite(
        "lines-ample",
        "lines",
        "`dups`, `intersect`, `uniq` and `sort` with ample memory",
        [
            Case(DUPS, [FasterThanPeers(4)], SQL_PEERS),
            Case(INTERSECT, [FasterThanPeers(3)], [DUCKDB, CLICKHOUSE, POLARS]),
            Case(UNIQ, [FasterThanPeers(4)], [HIST, ZET, HUNIQ, RUNIQ]),
            Case(SORT, [FasterThanPeers(4)], [*SQL_PEERS, COREUTILS]),
            Case(Job("sort", (QUERIES,)), [FasterThanPeers(4)], [*SQL_PEERS, COREUTILS]),
        ],
    ),
    Suite(
        "lines-capped",
        "lines",
        "`dups`, `intersect`, `uniq` and `sort` in 256 MiB",
        [
            in_256m(DUPS, FasterThanPeers(4), peers=PEERS_WITH_A_CAP),
            in_256m(INTERSECT, FasterThanPeers(4), peers=[COREUTILS]),
            Case(UNIQ),
            in_256m(UNIQ, NoSlowerThan(2, UNIQ)),
            in_256m(SORT, FasterThanPeers(4), peers=[COREUTILS]),
        ],
    ),
    Suite(
        "lines-resident",
        "lines",
        "Peak resident size of `dups`, `uniq`, `intersect`, `diff` and `sort`",
        resident_size_cases(DUPS, UNIQ, INTERSECT, DIFF, SORT),
    ),
    Suite(
        "lines-spill",
        "lines",
        "Temporary files of `dups` where few lines repeat",
        [Case(Job("dups", (SPARSE,), budget_mib=64), [SpillsAtMost(0.25), RESIDENT], timed=False)],
    ),
    Suite(
        "formats-keys",
        "formats",
        "Keys from an access log, CSV and JSON Lines",
        [
            Case(
                Job("top", (LOG,), key=Key("--field", "7")),
                [FasterThanPeers(3)],
                [CLICKHOUSE, DUCKDB, AWK],
            ),
            Case(
                Job("count", (CSV,), key=Key("--column", "product")),
                [FasterThanPeers(2)],
                SQL_PEERS,
            ),
            Case(
                Job("count", (JSON,), key=Key("--json", "search.query")),
                [FasterThanPeers(2)],
                SQL_PEERS,
            ),
        ],
    ),
    Suite(
        "formats-compressed",
        "formats",
        "`top` over ten compressed files",
        [
            Case(Job("top", ten_compressed_files(suffix)), [FasterThanPeers(2)], SQL_PEERS)
            for suffix in ("gz", "zst")
        ],
    ),
    *TYPE_SUITES,
    *CORE_SUITES,
    *SCALE_SUITES,
    Suite(
        "tdb-peers",
        "tdb",
        "`tdbload` of 5M triples",
        [
            Case(
                LOAD,
                [
                    FasterThanPeers(25, "Jena"),
                    FasterThanPeers(6, "Oxigraph"),
                    DatabaseNoLargerThan(XLOADER.name),
                ],
                LOADERS,
                referee=DISTINCT_LINES,
                ours=TDBLOAD,
            ),
            *(
                Case(
                    replace(LOAD, budget_mib=budget),
                    [RESIDENT],
                    timed=False,
                    referee=DISTINCT_LINES,
                    ours=TDBLOAD,
                )
                for budget in (32, 256)
            ),
        ],
    ),
    Suite(
        "tdb-large",
        "tdb",
        "`tdbload` of 100M triples against 5M",
        [
            Case(LOAD, referee=DISTINCT_LINES, ours=TDBLOAD),
            Case(
                Job("tdbload", (MUCH_RDF,), budget_mib=1024),
                [NoSlowerThan(2, LOAD, "the time per byte of 5M"), RESIDENT],
                timed=False,
                referee=DISTINCT_LINES,
                ours=TDBLOAD,
            ),
        ],
        bulky_inputs=[MUCH_RDF],
    ),
    Suite(
        "stages",
        "stages",
        "Stages on one machine against the plain command",
        [
            case
            for plain in (
                *map(Case, (COUNT_URLS, UNIQ, INTERSECT, SORT)),
                Case(LOAD, referee=DISTINCT_LINES, ours=TDBLOAD),
            )
            for case in (plain, in_stages(plain))
        ],
    ),
    Suite(
        "spark",
        "spark",
        "`count` of 4 GB on a mini-cluster",
        [
            Case(Job("count", (source,)), [FasterThanPeers(3)], [SPARK_SQL], ours=HASHFOLD_ON_SPARK)
            for source in FOUR_GB_FILES
        ],
        bulky_inputs=FOUR_GB_FILES,
    ),
)
