"""A mini-cluster of two executor processes, and an S3 server, both on loopback."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
from pyspark.sql import SparkSession

from fake_s3 import FakeS3

KEY, SECRET = "tester", "not-a-real-secret"


def free_ports(count):
    # SeaweedFS also takes each port plus 10,000. Both stay below those given out by chance.
    ports = []
    for port in random.sample(range(11_000, 21_000), 200):
        with socket.socket() as probe, socket.socket() as other:
            if probe.connect_ex(("127.0.0.1", port)) and other.connect_ex(
                ("127.0.0.1", port + 10_000)
            ):
                ports.append(port)
        if len(ports) == count:
            return ports
    raise AssertionError("no free ports")


MASTER, VOLUME, FILER, S3_PORT = free_ports(4)
ENDPOINT = f"http://127.0.0.1:{S3_PORT}"

# Before Spark starts, since its executors inherit these.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID=KEY,
    AWS_SECRET_ACCESS_KEY=SECRET,
    AWS_ENDPOINT=ENDPOINT,
    AWS_METADATA_ENDPOINT=ENDPOINT,
    AWS_ALLOW_HTTP="true",
    SPARK_LOCAL_IP="127.0.0.1",
    PYSPARK_PYTHON=sys.executable,
    no_proxy="127.0.0.1",
)
# The executors must do without the package.
os.environ.pop("PYTHONPATH", None)


def pytest_configure(config):
    config.addinivalue_line("markers", "oldest: runs also on the oldest Python and Spark")


@pytest.fixture(scope="session")
def spark():
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.25",
        "spark.speculation.multiplier": "1",
        "spark.speculation.minTaskRuntime": "1ms",
    }
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
    with builder.getOrCreate() as session:
        session.sparkContext.setLogLevel("OFF")
        yield session


def s3_request(method, key, body=b""):
    command = [
        "curl",
        "-sSf",
        "--max-time",
        "60",
        "-X",
        method,
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
    ]
    command += ["-u", f"{KEY}:{SECRET}", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    command += (
        ["-H", "Content-Type: application/octet-stream", "--data-binary", "@-"] if body else []
    )
    url = f"{ENDPOINT}/bucket{key}"
    return subprocess.run([*command, url], input=body, capture_output=True, check=True).stdout


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A function that makes a request of the bucket `bucket`."""
    folder = tmp_path_factory.mktemp("s3")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = f"""-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none
        -master.port={MASTER} -volume.port={VOLUME} -filer.port={FILER} -s3 -s3.port={S3_PORT}
        -s3.port.iceberg=0 -s3.config=s3.json -master.volumeSizeLimitMB=64 -volume.max=100"""
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(
            ["weed", "server", *options.split()], cwd=folder, stdout=log, stderr=log
        )
    try:
        for _ in range(600):
            try:
                s3_request("PUT", "")
                break
            except subprocess.CalledProcessError:
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.1)
        yield s3_request
    finally:
        server.send_signal(signal.SIGKILL)
        server.wait()


@pytest.fixture
def fake_s3():
    with FakeS3() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture(scope="session")
def urls(tmp_path_factory):
    """Two files that overlap, of about 3 MB each, with one hot key."""
    folder = tmp_path_factory.mktemp("urls")
    for seed, name in enumerate("ab"):
        rng = random.Random(seed)
        numbers = (0 if rng.random() < 0.2 else rng.randrange(60_000) for _ in range(60_000))
        lines = (
            f"https://example.org/{number * 0x9E3779B97F4A7C15:x} {number % 5000}\n"
            for number in numbers
        )
        (folder / name).write_text("".join(lines))
    return [str(folder / name) for name in "ab"]
