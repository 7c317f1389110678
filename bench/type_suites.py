"""Suites for typed parts, filters and joins, on a table of orders."""

from dataclasses import replace

from case import Case, Suite
from contenders import AWK, CLICKHOUSE, COREUTILS, DUCKDB, POLARS, Contender
from core_suites import serial_case, thread_cases
from corpus import CUSTOMERS, ORDERS, REGIONS
from inputs import Input
from job import Job
from targets import FasterThanPeers, NoSlowerThan, ResidentWithinBudget, SpillsAtMost, Target

SQL_PEERS = (CLICKHOUSE, POLARS, DUCKDB)


def on_orders(query: str, words: str, *others: Input) -> Job:
    command, *flags = words.split()
    return Job(command, (ORDERS, *others), flags=tuple(flags), query=query)


BY_AMOUNT = on_orders("by-amount", "sort --column amount:num:desc --column time:time")
GNU = on_orders("gnu", "sort -t, -k5,5nr -k2,2")
LATEST = on_orders("latest", "uniq --column customer --keep max:time")
JOINS = (
    on_orders("join-customer", "join --column customer", CUSTOMERS),
    on_orders("join-region", "join --column region", REGIONS),
)
LARGEST = on_orders("largest", "sort --column amount:num:desc --limit 100")
REFUNDS = on_orders("refunds", "top --column region --where amount<0")
JOBS = (BY_AMOUNT, GNU, LATEST, *JOINS, LARGEST, REFUNDS)


def referee(job: Job) -> Contender:
    return COREUTILS if job.command == "sort" else AWK


def both_budgets(job: Job, factor: float, capped: Target) -> list[Case]:
    peers = [COREUTILS] if job == GNU else SQL_PEERS
    capped_peers = [COREUTILS] if isinstance(capped, FasterThanPeers) else []
    return [
        Case(job, [FasterThanPeers(factor)], peers, referee=referee(job)),
        Case(
            replace(job, budget_mib=256),
            [capped, ResidentWithinBudget()],
            capped_peers,
            referee=referee(job),
        ),
    ]


TYPE_SUITES = (
    Suite(
        "types-sort",
        "types",
        "Orders by amount and time",
        [
            *both_budgets(BY_AMOUNT, 3, NoSlowerThan(2, BY_AMOUNT)),
            *both_budgets(GNU, 8, FasterThanPeers(6)),
        ],
    ),
    Suite(
        "types-best",
        "types",
        "The latest order of each customer",
        both_budgets(LATEST, 4, NoSlowerThan(2, LATEST)),
    ),
    Suite(
        "types-join",
        "types",
        "Orders joined with customers and with regions",
        [case for job in JOINS for case in both_budgets(job, 2, FasterThanPeers(4))],
    ),
    Suite(
        "types-choose",
        "types",
        "The largest orders, and the regions of refunds",
        [case for job in (LARGEST, REFUNDS) for case in both_budgets(job, 3, SpillsAtMost(0))],
    ),
    Suite(
        "types-threads",
        "types",
        "Jobs on orders with 16 and 64 threads",
        [
            replace(case, referee=referee(job))
            for job in JOBS
            for case in (*thread_cases(job, 256), *thread_cases(job, None), serial_case(job))
        ],
    ),
)
