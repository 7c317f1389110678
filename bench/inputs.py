"""Benchmark inputs, made on demand and reused while they exist."""

import os
import subprocess
import tarfile
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from workspace import BENCH, INPUTS, PROGRAMS, Workspace, cores

GENERATOR = f"{PROGRAMS}/workloads"
LINUX_PACKAGE = "linux-source-6.1"
LINUX_TARBALL = f"usr/src/{LINUX_PACKAGE}.tar.xz"
LINUX_BYTES = 1_300_000_000
COMPRESSORS = {"gz": "gzip", "zst": "zstd"}


class Input(ABC):
    @property
    @abstractmethod
    def label(self) -> str:
        """The name in reports."""

    @abstractmethod
    def file_name(self, scale: float) -> str:
        """A name that no input of other content has."""

    @abstractmethod
    def write(self, file: BinaryIO, scale: float, workspace: Workspace) -> None: ...


@dataclass(frozen=True)
class Generated(Input):
    """One of the kinds in workloads.rs."""

    kind: str
    lines: int
    seed: int = 1

    @property
    def label(self) -> str:
        return self.kind

    def scaled_lines(self, scale: float) -> int:
        return max(1, round(self.lines * scale))

    def file_name(self, scale: float) -> str:
        suffix = "nt" if self.kind == "rdf" else "txt"
        return f"{self.kind}-{self.scaled_lines(scale)}-seed{self.seed}.{suffix}"

    def write(self, file: BinaryIO, scale: float, workspace: Workspace) -> None:
        arguments = [self.kind, str(self.scaled_lines(scale)), str(self.seed)]
        subprocess.run([workspace.root / GENERATOR, *arguments], stdout=file, check=True)


@dataclass(frozen=True)
class Compressed(Input):
    """Another input, compressed at its program's default level."""

    content: Input
    suffix: str

    @property
    def program(self) -> str:
        return COMPRESSORS[self.suffix]

    @property
    def label(self) -> str:
        return f"{self.content.label}.{self.suffix}"

    def file_name(self, scale: float) -> str:
        return f"{self.content.file_name(scale)}.{self.suffix}"

    def write(self, file: BinaryIO, scale: float, workspace: Workspace) -> None:
        with tempfile.TemporaryFile(dir=workspace.root) as plain:
            self.content.write(plain, scale, workspace)
            plain.seek(0)
            subprocess.run([self.program, "-c"], stdin=plain, stdout=file, check=True)


@dataclass(frozen=True)
class LinuxSource(Input):
    """Every line of every regular file in Debian's Linux source package."""

    @property
    def label(self) -> str:
        return "linux"

    def file_name(self, scale: float) -> str:
        return f"{LINUX_PACKAGE}-scale{scale:g}.txt"

    def write(self, file: BinaryIO, scale: float, workspace: Workspace) -> None:
        with tempfile.TemporaryDirectory(dir=workspace.root) as download_folder:
            tarball = Path("/", LINUX_TARBALL)
            if not tarball.exists():
                tarball = download_linux(Path(download_folder))
            with tarfile.open(tarball, "r:xz") as archive:
                for member in archive:
                    if member.isreg() and (content := archive.extractfile(member)):
                        text = content.read()
                        file.write(text)
                        if text and not text.endswith(b"\n"):
                            file.write(b"\n")
                    if scale < 1 and file.tell() >= LINUX_BYTES * scale:
                        break


def download_linux(folder: Path) -> Path:
    subprocess.run(["apt-get", "download", LINUX_PACKAGE], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "--extract", next(folder.glob("*.deb")), folder], check=True)
    return folder / LINUX_TARBALL


class InputStore:
    """The input files of one scale in a work folder."""

    def __init__(self, workspace: Workspace, scale: float) -> None:
        self.workspace = workspace
        self.scale = scale
        workspace.run("rustc", "--edition=2021", "-O", BENCH / "workloads.rs", "-o", GENERATOR)

    def relative_path(self, source: Input) -> str:
        return f"{INPUTS}/{source.file_name(self.scale)}"

    def path(self, source: Input) -> Path:
        return self.workspace.root / self.relative_path(source)

    def size(self, sources: Sequence[Input]) -> int:
        return sum(self.path(source).stat().st_size for source in sources)

    def provide(self, sources: Iterable[Input]) -> None:
        missing = [source for source in dict.fromkeys(sources) if not self.path(source).exists()]
        if missing:
            print("  making", *(source.file_name(self.scale) for source in missing))
            with ThreadPoolExecutor(cores()) as pool:
                list(pool.map(self._make, missing))

    def _make(self, source: Input) -> None:
        unfinished = Path(f"{self.path(source)}.part")
        with unfinished.open("wb") as file:
            source.write(file, self.scale, self.workspace)
            # Otherwise the kernel writes the file back during a timed run.
            file.flush()
            os.fsync(file.fileno())
        unfinished.rename(self.path(source))

    def warm(self, sources: Sequence[Input]) -> None:
        subprocess.run(["cat", *map(self.path, sources)], stdout=subprocess.DEVNULL, check=True)

    def delete(self, sources: Iterable[Input]) -> None:
        for source in sources:
            self.path(source).unlink(missing_ok=True)
