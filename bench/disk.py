"""What the disk under the work folder does, and what it can do."""

import contextlib
import functools
import mmap
import os
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from workspace import TEMP, Workspace

SECTOR_BYTES = 512
PROBE_BLOCK_BYTES = 4 << 20
GAUGE_SECONDS = 0.05


def evict(paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    os.sync()


class TempGauge:
    """Samples the space of the temporary files that a process's children have open."""

    def __init__(self, workspace: Workspace, parent: int) -> None:
        self.peak_bytes = 0
        self.folder = str(workspace.root / TEMP)
        self.children = Path(f"/proc/{parent}/task/{parent}/children")
        self.has_ended = threading.Event()
        self.thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.has_ended.set()
        self.thread.join()

    def _watch(self) -> None:
        while not self.has_ended.wait(GAUGE_SECONDS):
            # A file or a process may go at any moment.
            with contextlib.suppress(OSError):
                children = self.children.read_text().split()
                links = [link for it in children for link in Path(f"/proc/{it}/fd").iterdir()]
                files = [link for link in links if os.readlink(link).startswith(self.folder)]
                used = sum(file.stat().st_blocks for file in files) * SECTOR_BYTES
                self.peak_bytes = max(self.peak_bytes, used)


def traffic(workspace: Workspace) -> tuple[int, int]:
    """The bytes read and written so far, or zeros if the folder is on no block device."""
    device = workspace.root.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    if not counters.exists():
        return 0, 0
    fields = counters.read_text().split()
    return int(fields[2]) * SECTOR_BYTES, int(fields[6]) * SECTOR_BYTES


@functools.cache
def bandwidth(workspace: Workspace, probe_bytes: int) -> tuple[float, float]:
    """The bytes a second that it reads and writes, in sequence and past the cache."""
    probe, blocks = workspace.root / TEMP / "probe", range(probe_bytes // PROBE_BLOCK_BYTES + 1)
    # A mapping is aligned, as direct access demands. A disk may be quicker at zeros.
    block = mmap.mmap(-1, PROBE_BLOCK_BYTES)
    block.write(os.urandom(PROBE_BLOCK_BYTES))
    os.sync()
    descriptor = os.open(probe, os.O_CREAT | os.O_RDWR | os.O_DIRECT)
    probe.unlink()

    def speed(move: Callable[[int, list[mmap.mmap], int], int]) -> float:
        start = time.perf_counter()
        moved = sum(move(descriptor, [block], index * PROBE_BLOCK_BYTES) for index in blocks)
        os.fsync(descriptor)
        return moved / (time.perf_counter() - start)

    writing, reading = speed(os.pwritev), speed(os.preadv)
    os.close(descriptor)
    return reading, writing
