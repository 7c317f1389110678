"""Watches Spark's stages while the driver waits for them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark import SparkContext

POLL_SECONDS = 0.5
# As long as Spark waits before its own warning.
STARVATION_SECONDS = 15

logger = logging.getLogger("hashfold")


@contextmanager
def monitored(context: "SparkContext", progress: Callable[[int], None]) -> Iterator[None]:
    """Pass on the number of finished tasks now and then, and warn once if none can start."""
    from py4j.protocol import Py4JError

    tracker, ended = context.statusTracker(), threading.Event()

    def poll() -> None:
        last_activity, last_finished, has_warned = time.monotonic(), 0, False
        # If Spark goes away, the thread that waits for the stage says so.
        with suppress(Py4JError, ConnectionError):
            while not ended.wait(POLL_SECONDS):
                stages = [it for it in map(tracker.getStageInfo, tracker.getActiveStageIds()) if it]
                finished = sum(stage.numCompletedTasks for stage in stages)
                if finished != last_finished or any(stage.numActiveTasks for stage in stages):
                    last_activity, last_finished = time.monotonic(), finished
                if not has_warned and time.monotonic() - last_activity > STARVATION_SECONDS:
                    has_warned = True
                    logger.warning(
                        "the job has had no executors for %d s, and waits on; check that %s has "
                        "workers with enough free cores and memory",
                        STARVATION_SECONDS,
                        context.master,
                    )
                progress(finished)

    threading.Thread(target=poll, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
