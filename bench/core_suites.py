"""Suites for many threads, for compression, and for the options."""

from collections.abc import Iterator
from dataclasses import replace

from case import Case, Suite
from contenders import AWK, COREUTILS, Contender
from corpus import CSV, JSON, QUERIES, TWO_URL_FILES, URLS
from inputs import Compressed, Generated
from job import Job, Key
from shapes import SmallFiles
from targets import (
    FasterThanPeers,
    NoSlowerThan,
    ProcessorTimeAgainstPeer,
    ProcessorTimeAtMost,
    ResidentWithinBudget,
    SerialAtMost,
    Target,
    WorkersAtLeast,
)
from variants import ALSO_DISCARDING, BEHIND, CHARTING

SOME_QUERIES = Generated("queries", 12_000_000, shows_lines=True)
SHARDS = tuple(Compressed(Generated("queries", 360_000, seed), "gz") for seed in range(1, 101))
BZIP2_FILE = Compressed(SOME_QUERIES, "bz2")
RUSSIAN = Generated("russian", 20_000_000)
MAIL = Generated("mail", 20_000_000)
ONE_KILOBYTE = Generated("urls", 16, seed=3)
SMALL_FILES = SmallFiles("small-files", 100_000, least_count=2)

COMMANDS = (
    *(Job(command, (URLS,)) for command in ("count", "top", "dups", "uniq", "sort")),
    *(Job(command, TWO_URL_FILES) for command in ("intersect", "diff")),
    Job("count", (QUERIES,)),
)
WORKERS_BY_BUDGET = {256: 16, 1024: 64}


def thread_cases(job: Job, budget_mib: int | None) -> Iterator[Case]:
    two = replace(job, budget_mib=budget_mib, threads=2)
    yield Case(two)
    for threads in (16, 64):
        targets: list[Target] = [
            ProcessorTimeAtMost(1.3, two, "the processor time of two threads"),
            NoSlowerThan(1.3, two, "their wall time"),
        ]
        if budget_mib:
            targets.append(ResidentWithinBudget())
        if budget_mib in WORKERS_BY_BUDGET and threads == 64:
            targets.append(WorkersAtLeast(WORKERS_BY_BUDGET[budget_mib]))
        yield Case(replace(two, threads=threads), targets)


def serial_case(job: Job, referee: Contender | None = None) -> Case:
    return Case(
        replace(job, threads=16), [SerialAtMost(0.03)], referee=referee, ours=ALSO_DISCARDING
    )


def with_option(plain: Job, *others: Job, referee: Contender = COREUTILS) -> Iterator[Case]:
    yield Case(plain, referee=referee)
    for job in others:
        target = ProcessorTimeAtMost(2, plain, "the plain job's processor time")
        case = Case(job, [target], referee=referee)
        yield replace(case, ours=CHARTING) if "chart" in job.flags else case


def option_cases() -> Iterator[Case]:
    ignoring = ("--ignore-case",)
    count, sort = (Job(command, (QUERIES,)) for command in ("count", "sort"))
    charting = replace(count, flags=("--format", "chart"))
    yield from with_option(count, replace(count, flags=ignoring), charting)
    yield from with_option(Job("count", (RUSSIAN,)), Job("count", (RUSSIAN,), flags=ignoring))
    yield from with_option(sort, replace(sort, flags=ignoring))
    mail = Job("count", (MAIL,), key=Key("--regex", r"(\w+)@(\w+)\.com"), threads=2)
    yield from with_option(
        mail, replace(mail, budget_mib=256, threads=64), replace(mail, budget_mib=16)
    )
    yield from with_option(
        Job("diff", (SMALL_FILES,)), Job("intersect", (SMALL_FILES,)), referee=AWK
    )
    uniq = Job("uniq", (BZIP2_FILE,))
    last = replace(uniq, flags=("--keep", "last"))
    yield from with_option(uniq, last, Job("intersect", (BZIP2_FILE, SOME_QUERIES)), referee=AWK)
    yield Case(
        Job("sort", (ONE_KILOBYTE,), repeats=1000), [ProcessorTimeAgainstPeer(2)], [COREUTILS]
    )


CORE_SUITES = (
    Suite(
        "threads-flat",
        "threads",
        "16 and 64 threads against two",
        [
            *(
                case
                for job in COMMANDS
                for budget in (64, 256, None)
                for case in thread_cases(job, budget)
            ),
            *thread_cases(COMMANDS[0], 1024),
        ],
    ),
    Suite(
        "threads-serial",
        "threads",
        "Serial time with 16 threads",
        [
            *map(serial_case, COMMANDS),
            *(serial_case(Job(command, (URLS,), piped=True)) for command in ("count", "uniq")),
            serial_case(Job("count", (CSV,), key=Key("--column", "product"))),
            serial_case(Job("count", (JSON,), key=Key("--json", "search.query"))),
            *(serial_case(Job(command, SHARDS), COREUTILS) for command in ("count", "sort")),
            serial_case(Job("uniq", SHARDS), AWK),
        ],
        bulky_inputs=SHARDS,
    ),
    Suite(
        "threads-codecs",
        "threads",
        "One compressed file, in or out",
        [
            *(
                Case(
                    Job("count", (Compressed(SOME_QUERIES, suffix),)),
                    [FasterThanPeers(1)],
                    [BEHIND],
                    referee=COREUTILS,
                )
                for suffix in ("bz2", "xz", "frames.zst", "bgz")
            ),
            *(Case(Job("count", (SOME_QUERIES,), packed=suffix)) for suffix in ("gz", "zst")),
        ],
    ),
    Suite(
        "options", "options", "Options against the plain job", list(option_cases()), [SMALL_FILES]
    ),
)
