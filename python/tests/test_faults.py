"""Executors that die with what they have written."""

import shutil
import sys

from hashfold.spark import Cluster
from support import joined, one_machine

# Stands in for the binary. Once in each of two stages it ends its own task and executor, and
# deletes the runs that this executor wrote, as if they had lain on its disk.
SABOTEUR = """#!{python}
import os, pathlib, signal, subprocess, sys, time

notes, stage = pathlib.Path({notes!r}), sys.argv[2]
task = subprocess.Popen([{binary!r}, *sys.argv[1:]])
if stage in ("scatter", "fold"):
    executor = os.getppid()
    while b"ExecutorBackend" not in pathlib.Path(f"/proc/{{executor}}/cmdline").read_bytes():
        status = pathlib.Path(f"/proc/{{executor}}/stat").read_text()
        executor = int(status.rsplit(") ")[-1].split()[1])
    written, marker = notes / str(executor), notes / ("killed-" + stage)
    earlier = written.read_text().split() if written.exists() else []
    if any(name.startswith(stage) for name in earlier) and not marker.exists():
        marker.touch(exist_ok=False)
        time.sleep(0.01)
        task.kill()
        for name in earlier:
            pathlib.Path(sys.argv[6], name).unlink(missing_ok=True)
        os.kill(executor, signal.SIGKILL)
        sys.exit(1)
    if task.wait() == 0:
        written.write_text(" ".join([*earlier, f"{{stage}}-{{int(sys.argv[4]):05}}"]))
sys.exit(task.wait())
"""


def test_executors_that_die_change_nothing(spark, urls, tmp_path):
    saboteur = tmp_path / "saboteur"
    saboteur.write_text(
        SABOTEUR.format(python=sys.executable, notes=str(tmp_path), binary=shutil.which("hashfold"))
    )
    saboteur.chmod(0o755)
    Cluster(spark, split_size="1M", partitions=6, binary=str(saboteur)).count(
        urls, tmp_path / "out"
    )
    assert sorted(path.name for path in tmp_path.glob("killed-*")) == [
        "killed-fold",
        "killed-scatter",
    ]
    assert joined(tmp_path / "out") == one_machine("count", *urls)
