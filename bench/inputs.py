"""Benchmark inputs, made on demand and reused while they exist."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from workspace import INPUTS, PROGRAMS, Workspace, cores

GENERATOR = f"{PROGRAMS}/workloads"
LINUX_PACKAGE = "linux-source-6.1"
LINUX_TARBALL = f"usr/src/{LINUX_PACKAGE}.tar.xz"
LINUX_BYTES = 1_300_000_000
# By suffix, the program that packs and unpacks. The last four give blocks that are independent.
COMPRESSORS = {
    "gz": "gzip",
    "zst": "zstd",
    "bz2": "lbzip2",
    "xz": "xz -T0",
    "frames.zst": "pzstd -q",
    "bgz": f"bgzip -@{cores()}",
}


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

    def location(self, scale: float) -> str:
        """Relative to the work folder. A folder's ends in `/*`."""
        return f"{INPUTS}/{self.file_name(scale)}"

    def make(self, path: Path, scale: float, workspace: Workspace) -> None:
        with path.open("wb") as file:
            self.write(file, scale, workspace)


@dataclass(frozen=True)
class Generated(Input):
    """One of the kinds in workloads.rs."""

    kind: str
    lines: int
    seed: int = 1
    shows_lines: bool = False

    @property
    def label(self) -> str:
        return f"{self.kind}-{self.lines // 10**6}M" if self.shows_lines else self.kind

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
            subprocess.run([*self.program.split(), "-c"], stdin=plain, stdout=file, check=True)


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
        workspace.compile("workloads")

    def relative_path(self, source: Input) -> str:
        return source.location(self.scale)

    def path(self, source: Input) -> Path:
        return self.workspace.root / self.relative_path(source).removesuffix("/*")

    def files(self, sources: Sequence[Input]) -> list[Path]:
        patterns = map(self.relative_path, sources)
        return [path for pattern in patterns for path in self.workspace.root.glob(pattern)]

    def size(self, sources: Sequence[Input]) -> int:
        return sum(path.stat().st_size for path in self.files(sources))

    def provide(self, sources: Iterable[Input]) -> None:
        missing = [source for source in dict.fromkeys(sources) if not self.path(source).exists()]
        if missing:
            print("  making", *(source.file_name(self.scale) for source in missing))
            with ThreadPoolExecutor(cores()) as pool:
                list(pool.map(self._make, missing))
            # Otherwise the kernel writes them back during a timed run.
            os.sync()

    def _make(self, source: Input) -> None:
        unfinished = Path(f"{self.path(source)}.part")
        source.make(unfinished, self.scale, self.workspace)
        unfinished.rename(self.path(source))

    def warm(self, sources: Sequence[Input]) -> None:
        buffer = bytearray(1 << 20)
        for path in self.files(sources):
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass

    def delete(self, sources: Iterable[Input]) -> None:
        for path in map(self.path, sources):
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
