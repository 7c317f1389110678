"""Inputs whose shape is hard for a program with little memory."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from inputs import Input
from workspace import Workspace

CHUNK_LINES = 100_000


def repeated(line: bytes) -> Callable[[int], Iterator[bytes]]:
    def chunks(count: int) -> Iterator[bytes]:
        for start in range(0, count, CHUNK_LINES):
            yield line * min(CHUNK_LINES, count - start)

    return chunks


def long_keys(count: int) -> Iterator[bytes]:
    for number in range(count):
        yield b"k" * 999_999 + bytes([32 + number * 37 % 211]) + b"\n"


def numbers(count: int) -> Iterator[bytes]:
    for start in range(0, count, CHUNK_LINES):
        chunk = range(start, min(start + CHUNK_LINES, count))
        yield b"".join([b"%010d\n" % (number * 2654435761 % 2**32) for number in chunk])


CONTENTS: dict[str, Callable[[int], Iterator[bytes]]] = {
    "one-key": repeated(b"k\n"),
    "distinct": numbers,
    "empty-lines": repeated(b"\n"),
    "long-keys": long_keys,
    "no-line-end": repeated(b"x" * 100),
    "bomb": repeated(b"x" * 99 + b"\n"),
}


@dataclass(frozen=True)
class Shape(Input):
    """`count` times the unit of one of the CONTENTS."""

    kind: str
    count: int
    note: str = ""
    least_count: int = 1  # At any scale.

    @property
    def label(self) -> str:
        return self.kind + self.note

    def scaled_count(self, scale: float) -> int:
        return max(self.least_count, round(self.count * scale))

    def file_name(self, scale: float) -> str:
        return f"{self.kind}-{self.scaled_count(scale)}.txt"

    def write(self, file: BinaryIO, scale: float, workspace: Workspace) -> None:
        file.writelines(CONTENTS[self.kind](self.scaled_count(scale)))


class Bomb(Shape):
    def file_name(self, scale: float) -> str:
        return f"{super().file_name(scale)}.zst"

    def write(self, file: BinaryIO, scale: float, workspace: Workspace) -> None:
        with subprocess.Popen(["zstd", "-c"], stdin=subprocess.PIPE, stdout=file) as compressor:
            assert compressor.stdin
            compressor.stdin.writelines(CONTENTS[self.kind](self.scaled_count(scale)))


class SmallFiles(Shape):
    """A folder of `count` files."""

    def location(self, scale: float) -> str:
        # All names together must fit a command line.
        return f"{'q' if self.note else 'f'}/*"

    def make(self, path: Path, scale: float, workspace: Workspace) -> None:
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        for number in range(self.scaled_count(scale)):
            keys = (number * 7 + line * line for line in range(20))
            (path / f"{number:05}").write_text("".join(f"key number {key}\n" for key in keys))
