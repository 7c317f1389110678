"""What the disk under the work folder does, and what it can do."""

import functools
import mmap
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from workspace import TEMP, Workspace

SECTOR_BYTES = 512
PROBE_BLOCK_BYTES = 4 << 20


def evict(paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    os.sync()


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
