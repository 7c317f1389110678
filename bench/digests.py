"""Digests of outputs, and the record of those that peers have confirmed."""

import hashlib
import json
import subprocess
from typing import TypedDict

from results import Digest, write_json
from workspace import OUTPUT, Workspace

SORT_LINES = "sort -S 1G"


def digest_output(workspace: Workspace, through: str | None = None) -> Digest:
    """Digest the output file, after passing it through a shell filter if one is given."""
    sha256, lines = hashlib.sha256(), 0
    with subprocess.Popen(
        f"{through or 'cat'} < {OUTPUT}",
        shell=True,
        cwd=workspace.root,
        env=workspace.environment,
        stdout=subprocess.PIPE,
    ) as reader:
        assert reader.stdout
        while block := reader.stdout.read(1 << 20):
            sha256.update(block)
            lines += block.count(b"\n")
    if reader.returncode:
        raise subprocess.CalledProcessError(reader.returncode, reader.args)
    return {"sha256": sha256.hexdigest(), "lines": lines}


class Answer(TypedDict):
    peer: str
    digest: Digest


class KnownAnswers:
    """Peers' digests by question. They outlive a run, since inputs are deterministic."""

    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.root / "answers.json"
        self.answers: dict[str, Answer] = (
            json.loads(self.path.read_text()) if self.path.exists() else {}
        )

    def get(self, question: str) -> Answer | None:
        return self.answers.get(question)

    def add(self, question: str, answer: Answer) -> None:
        self.answers[question] = answer
        write_json(self.path, self.answers)
