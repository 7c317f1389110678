"""What a suite is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from contenders import HASHFOLD, Contender
from inputs import Input
from job import Job
from targets import Target


@dataclass(frozen=True)
class Case:
    job: Job
    targets: Sequence[Target] = ()
    # The likely fastest first, since a peer far behind the best so far runs only once.
    peers: Sequence[Contender] = ()
    # False where one run tells all, because no target concerns time.
    timed: bool = True
    # Checks the output, under the job's budget. By default any peer does, with ample memory.
    referee: Contender | None = None
    ours: Contender = HASHFOLD


@dataclass(frozen=True)
class Suite:
    name: str
    group: str
    title: str
    cases: Sequence[Case]
    # Inputs too large to keep after their last case.
    bulky_inputs: Sequence[Input] = ()

    @property
    def inputs(self) -> list[Input]:
        return [source for case in self.cases for source in case.job.inputs]
