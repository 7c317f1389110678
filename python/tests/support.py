import json
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def one_machine(*arguments):
    output = subprocess.run(["hashfold", *arguments], capture_output=True, check=True).stdout
    assert output
    return output


def joined(folder):
    """The parts, which must be all that the folder has beside a manifest that lists them."""
    parts = json.loads((folder / "_SUCCESS").read_text())["parts"]
    files = sorted(folder.glob("part-*"))
    assert parts == [{"name": file.name, "bytes": file.stat().st_size} for file in files]
    assert len(list(folder.iterdir())) == len(files) + 1
    return b"".join(file.read_bytes() for file in files)
