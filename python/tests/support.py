import json
import subprocess
import zlib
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
    contents = {file.name: file.read_bytes() for file in files}
    assert parts == [
        {"name": name, "bytes": len(data), "crc32": zlib.crc32(data)}
        for name, data in contents.items()
    ]
    assert len(list(folder.iterdir())) == len(files) + 1
    return b"".join(contents.values())
