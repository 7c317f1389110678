"""Timing one contender: its runs back to back, then a digest of the last output."""

import contextlib
import math
import os
import signal
import statistics
import subprocess
import threading
import time
from dataclasses import dataclass, replace

import disk
from contenders import Contender, Invocation
from digests import SORT_LINES, digest_output
from results import Measurement, Sample
from workspace import OUTPUT, Workspace

WARM_UP_BELOW_SECONDS = 5
MORE_RUNS_BELOW_SECONDS = 3
RSS_FILE = "peak-rss"
MOST_PROBE_BYTES = 8 << 30


class DidNotFinishError(Exception):
    pass


@dataclass(frozen=True)
class Plan:
    """How often to run a contender."""

    runs: int = 1
    timeout_seconds: float | None = None
    once_above_seconds: float = math.inf

    def wants_more(self, samples: list[Sample]) -> bool:
        seconds = [sample["seconds"] for sample in samples]
        if not seconds:
            return True
        if seconds[0] > self.once_above_seconds:
            return False
        is_short = statistics.median(seconds) < MORE_RUNS_BELOW_SECONDS
        return len(seconds) < (2 * self.runs - 1 if is_short else self.runs)


def measure(
    workspace: Workspace, contender: Contender, invocation: Invocation, input_bytes: int, plan: Plan
) -> Measurement:
    """Leaves the last run's output in the work folder, unless other commands are timed with it."""
    measurement: Measurement = {
        "contender": contender.name,
        "command": str(invocation),
        "input_bytes": input_bytes,
        "samples": [],
        "unordered": invocation.unordered,
        "digest": None,
        "failure": None,
    }
    try:
        first = run_once(workspace, contender, invocation, plan.timeout_seconds)
        is_warm_up = plan.runs > 1 and first["seconds"] < WARM_UP_BELOW_SECONDS
        samples = [] if is_warm_up else [first]
        # Nothing else happens between runs: a virtual machine may hand idle memory back to its
        # host within seconds, and the next run would pay for getting it again.
        while plan.wants_more(samples):
            samples.append(run_once(workspace, contender, invocation, plan.timeout_seconds))
    except DidNotFinishError as reason:
        measurement["failure"] = str(reason)
        return measurement
    measurement["samples"] = samples
    if invocation.gauges_disk:
        reading, writing = disk.bandwidth(workspace, min(input_bytes, MOST_PROBE_BYTES))
        samples[0]["own_figures"] |= {"disk_read_speed": reading, "disk_write_speed": writing}
    if invocation.refusal:
        measurement["digest"] = {"sha256": None, "lines": 0}
        measurement["agreement"] = {"text": "refused, naming the budget it needs", "met": True}
    elif invocation.auditor:
        try:
            lines, is_right = int(workspace.run(*invocation.auditor)), True
        except subprocess.CalledProcessError:
            lines, is_right = 0, False
        measurement["digest"] = {"sha256": None, "lines": lines}
        measurement["agreement"] = {
            "text": "audited" if is_right else "the audit fails",
            "met": is_right,
        }
    elif invocation.statement_counter:
        # Jena's files are sparse, so their lengths would overstate it.
        measurement["database_mib"] = int(workspace.run("du", "-sm", OUTPUT).split()[0])
        statements = int(workspace.run(*invocation.statement_counter))
        measurement["digest"] = {"sha256": None, "lines": statements}
    else:
        through = SORT_LINES if invocation.unordered else invocation.layout_filter
        measurement["digest"] = digest_output(workspace, through)
    if invocation.discarding_argv:
        discarding = replace(invocation, argv=invocation.discarding_argv)
        piping = pipe_seconds(workspace, contender, invocation)
        for sample in samples:
            figures = sample["own_figures"]
            serial = run_once(workspace, contender, discarding, None)["own_figures"][
                "serial_seconds"
            ]
            figures["further_serial_seconds"] = max(0, serial - piping)
    if invocation.reading_argv:
        reading_only = replace(invocation, argv=invocation.reading_argv)
        for sample in samples:
            seconds = run_once(workspace, contender, reading_only, None)["seconds"]
            sample["own_figures"]["reading_seconds"] = seconds
    return measurement


def pipe_seconds(workspace: Workspace, contender: Contender, invocation: Invocation) -> float:
    """The processor time that merely reading the job's pipe takes."""
    if not invocation.piped_file:
        return 0
    reading = replace(invocation, argv=["dd", "of=/dev/null", "bs=256K", "status=none"])
    figures = run_once(workspace, contender, reading, None)["own_figures"]
    return figures["user_seconds"] + figures["system_seconds"]


def run_once(
    workspace: Workspace, contender: Contender, invocation: Invocation, timeout: float | None
) -> Sample:
    workspace.clear_output()
    with contextlib.ExitStack() as cleanup:
        feeder = None
        if invocation.piped_file:
            feed = ["cat", str(workspace.root / invocation.piped_file)]
            feeder = cleanup.enter_context(subprocess.Popen(feed, stdout=subprocess.PIPE))
        argv, (read, written) = workspace.expand(invocation.argv), disk.traffic(workspace)
        start = time.perf_counter()
        # A direct child's peak would include this interpreter's, which survives fork and exec.
        process = subprocess.Popen(
            ["time", "--format=%U %S %M", f"--output={RSS_FILE}", *argv],
            cwd=workspace.root,
            env=workspace.environment,
            stdin=feeder.stdout if feeder else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            process_group=0,
        )
        cleanup.callback(kill_group, process)
        if timeout:
            # The timeout of communicate() polls, which would add to the time.
            alarm = threading.Timer(timeout, kill_group, [process])
            alarm.start()
            cleanup.callback(alarm.cancel)
        with disk.TempGauge(workspace, process.pid) as gauge:
            stdout, stderr = process.communicate()
            seconds = time.perf_counter() - start

    if timeout and seconds >= timeout:
        raise DidNotFinishError(f"over {timeout:g} s")
    if invocation.refusal and (process.returncode != 1 or invocation.refusal not in stderr):
        raise DidNotFinishError("it was not refused")
    if process.returncode and not invocation.refusal:
        for line in stderr.strip().splitlines()[-3:]:
            print(f"      {line[:200]}")
        out_of_memory = any(text in stderr.lower() for text in ("out of memory", "memory limit"))
        reason = "out of memory" if out_of_memory else f"exit status {process.returncode}"
        raise DidNotFinishError(reason)
    own_figures = contender.own_figures(stdout, stderr)
    user, system, peak_rss_kib = (workspace.root / RSS_FILE).read_text().split()[-3:]
    own_figures |= {"user_seconds": float(user), "system_seconds": float(system)}
    if "spilled_bytes" in own_figures:
        own_figures["peak_temp_bytes"] = gauge.peak_bytes
    if invocation.gauges_disk:
        read_now, written_now = disk.traffic(workspace)
        own_figures |= {
            "disk_read_bytes": read_now - read,
            "disk_written_bytes": written_now - written,
        }
    return {
        "seconds": round(own_figures.pop("job_seconds", seconds), 4),
        "peak_rss_kib": int(peak_rss_kib),
        "own_figures": own_figures,
    }


def kill_group(process: subprocess.Popen[str]) -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
