"""Suites in which hashfold is held against itself: far larger inputs, and hard shapes."""

from collections.abc import Iterator
from dataclasses import replace

from case import Case, Suite
from contenders import Contender
from corpus import TWO_URL_FILES as URLS
from inputs import Generated, Input
from job import Job
from shapes import Bomb, Shape, SmallFiles
from targets import (
    FasterThanPeers,
    NoSlowerThan,
    ResidentWithinBudget,
    ShareOfDisk,
    Target,
    UserTimeAgainst,
)
from variants import AUDITED, AUDITED_WITH_DISK, REFUSING, RELEASED

TENFOLD_URLS = tuple(replace(urls, lines=10 * urls.lines, shows_lines=True) for urls in URLS)
MOST_URLS = Generated("urls", 300_000_000, shows_lines=True)
MOST_FEW = Generated("few", 500_000_000, shows_lines=True)
PAST_32_BITS = Shape("one-key", 2**32 + 1000, "-4G")

SHAPES = (
    Shape("one-key", 100_000_000),
    Shape("distinct", 80_000_000),
    Shape("empty-lines", 100_000_000),
    Shape("long-keys", 500),
    SmallFiles("small-files", 100_000),
    Shape("no-line-end", 10_000_000, least_count=20_000),
    Bomb("bomb", 20_000_000),
)


def once(job: Job, *targets: Target, ours: Contender = AUDITED) -> Case:
    return Case(job, [*targets, ResidentWithinBudget()], timed=False, ours=ours)


def tenfold_cases() -> Iterator[Case]:
    for command in ("count", "top", "dups", "uniq", "sort", "intersect", "diff"):
        files = 2 if command in ("intersect", "diff") else 1
        usual = Job(command, URLS[:files], budget_mib=256)
        yield Case(usual, [ResidentWithinBudget()], ours=AUDITED)
        targets: list[Target] = [
            FasterThanPeers({"count": 1.5, "sort": 1.5, "top": None}.get(command, 1.25)),
            NoSlowerThan(1.5, usual, "the time per byte"),
            UserTimeAgainst(usual),
            ShareOfDisk(),
            ResidentWithinBudget(),
        ]
        tenfold = replace(usual, inputs=TENFOLD_URLS[:files])
        yield Case(tenfold, targets, [RELEASED], ours=AUDITED_WITH_DISK)


def quarter_of(shape: Shape) -> Input:
    return replace(shape, count=shape.count // 4, note="-quarter")


def shape_cases() -> Iterator[Case]:
    for shape in SHAPES:
        ours = REFUSING if shape.kind == "no-line-end" else AUDITED
        for command in ("count", "uniq", "sort"):
            quarter = Job(command, (quarter_of(shape),), budget_mib=16)
            yield once(quarter, ours=ours)
            target = NoSlowerThan(2, quarter, "the quarter's time per byte")
            yield once(replace(quarter, inputs=(shape,)), target, ours=ours)


SCALE_SUITES = (
    Suite(
        "scale-shapes",
        "scale",
        "Hard shapes in 16 MiB",
        list(shape_cases()),
        bulky_inputs=[*SHAPES, *map(quarter_of, SHAPES)],
    ),
    Suite("scale-tenfold", "scale", "Ten times the lines in 256 MiB", list(tenfold_cases())),
    Suite(
        "scale-largest",
        "scale",
        "The largest jobs",
        [
            once(Job("intersect", TENFOLD_URLS, budget_mib=128)),
            once(
                Job("count", TENFOLD_URLS[:1], budget_mib=256, cold=True),
                ShareOfDisk(),
                ours=AUDITED_WITH_DISK,
            ),
            once(Job("dups", (MOST_URLS,), budget_mib=256)),
            once(Job("dups", (MOST_URLS,), budget_mib=256, piped=True)),
            once(Job("count", (MOST_FEW,), budget_mib=16, flags=("-j", "1"))),
            once(Job("count", (PAST_32_BITS,), budget_mib=16, piped=True)),
        ],
        bulky_inputs=[*TENFOLD_URLS, MOST_URLS, MOST_FEW, PAST_32_BITS],
    ),
)
