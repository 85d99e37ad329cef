"""A command's `--out` directory: its lock, and a manifest of the files that commands wrote.

A file is replaced or deleted only if the manifest lists it, its checksum is unchanged, and it is
not an input of the running command.
"""

import glob
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from bayes_rt.cli.output_names import CHECKPOINT, FIT, Command, find_legacy_outputs
from bayes_rt.execution.checkpoint import has_steps
from bayes_rt.utils.errors import InputError
from bayes_rt.utils.files import lock_directory, write_atomically

_RESERVED_PREFIX = ".bayes-rt"
MANIFEST_NAME = f"{_RESERVED_PREFIX}-manifest.json"
BACKUP_NAME = "bayes-rt-backup"


class _Entry(BaseModel):
    """The manifest's record of one file."""

    command: Command
    checksums: list[str]
    """SHA-256 digests. There are two during a replacement, since a kill may leave either file."""
    status: Literal["pending", "complete", "legacy"]
    """"pending" until its command finishes. "legacy" if version 0.1.0 wrote it, with no digest."""


class _Manifest(BaseModel):
    format: Literal[1] = 1
    files: dict[str, _Entry]


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _expand_inputs(arguments: Iterable[str | Path | None]) -> list[Path]:
    """List the existing files that these arguments name: paths, globs and fit directories."""
    paths: list[Path] = []
    for argument in filter(None, arguments):
        path = Path(argument).expanduser()
        paths += [path, path / FIT, *map(Path, glob.glob(str(path)))]  # noqa: PTH207
    return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (never raises)


class OutputDirectory:
    """A locked `--out` directory, created by `open_output_directory`.

    A file's name is its POSIX path relative to `path`.
    """

    def __init__(self, path: Path, command: Command, inputs: list[Path]) -> None:
        self.path = path
        self.checkpoint = path / CHECKPOINT
        self._command = command
        self._inputs = inputs
        self._written_names: set[str] = set()
        self._entries = self._read_manifest()

    def _read_manifest(self) -> dict[str, _Entry]:
        path = self.path / MANIFEST_NAME
        if not path.exists():
            return {
                name: _Entry(
                    command=command,
                    checksums=[_compute_checksum(self.path / name)],
                    status="legacy",
                )
                for name, command in find_legacy_outputs(self.path).items()
            }
        try:
            return _Manifest.model_validate_json(path.read_bytes()).files
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged, or was written by a newer bayes-rt. Choose another --out."
            ) from error

    def _save_manifest(self) -> None:
        content = _Manifest(files=self._entries).model_dump_json(indent=1)
        write_atomically(self.path / MANIFEST_NAME, content.encode(), overwrite=True)

    def _is_input(self, name: str) -> bool:
        path = self.path / name
        return path.exists() and any(map(path.samefile, filter(Path.exists, self._inputs)))

    def _is_contained(self, name: str) -> bool:
        """Return False for a name that is absolute or passes through `..` or a symbolic link."""
        path = self.path.resolve() / name
        return not Path(name).is_absolute() and path.resolve() == path

    def _is_unmodified_output(self, name: str) -> bool:
        return (
            name in self._entries
            and self._is_contained(name)
            and (self.path / name).is_file()
            and _compute_checksum(self.path / name) in self._entries[name].checksums
        )

    def validate_empty(self, can_resume: bool) -> None:
        """Raise InputError unless the directory is empty or holds only an interrupted run."""
        has_results = any(
            entry.status != "pending" or entry.command != self._command
            for name, entry in self._entries.items()
            if (self.path / name).exists()
        )
        if can_resume and has_steps(self.checkpoint) and not has_results:
            return
        names = (path.name for path in self.path.iterdir())
        if any(name != CHECKPOINT and not name.startswith(_RESERVED_PREFIX) for name in names):
            raise InputError(f"{self.path} is not empty. Choose another --out, or add --overwrite.")

    def validate_names(self, names: Iterable[str]) -> None:
        """Raise InputError if writing any of `names` would replace a file of the user's."""
        for name in names:
            path = self.path / name
            if self._is_input(name):
                reason = "is an input of this command"
            elif not self._is_contained(name):
                reason = "is reached through a symbolic link"
            elif path.parent.exists() and not path.parent.is_dir():
                path = path.parent
                reason = "is not a directory"
            elif not path.exists() or self._is_unmodified_output(name):
                continue
            elif name in self._entries:
                reason = "has been modified since bayes-rt wrote it"
            else:
                reason = "is not in the manifest of files that bayes-rt wrote"
            raise InputError(
                f"{path} {reason}, and the command needs that path for its output {name}. "
                "Move or rename it, or choose another --out."
            )

    def _move_to_backup(self, name: str) -> None:
        """Preserve a legacy file, since nothing shows whether the user has edited it."""
        suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
        targets = (self.path / f"{BACKUP_NAME}{suffix}" / name for suffix in suffixes)
        target = next(path for path in targets if not os.path.lexists(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).rename(target)
        print(f"Moved {name}, which has no manifest entry, to {target}.")

    def _remove_stale_outputs(self) -> None:
        """Remove this command's earlier results, which could be mistaken for the new ones."""
        # A new fit also invalidates a comparison in its directory.
        commands = {"fit", "compare"} if self._command == "fit" else {self._command}
        for name, entry in list(self._entries.items()):
            if entry.command not in commands or name in self._written_names or self._is_input(name):
                continue
            if self._is_unmodified_output(name):
                if entry.status == "legacy":
                    self._move_to_backup(name)
                else:
                    (self.path / name).unlink()
                for parent in Path(name).parents[:-1]:
                    with suppress(OSError):  # Fails unless it is empty.
                        (self.path / parent).rmdir()
            del self._entries[name]

    def write(self, name: str, write_file: Callable[[Path], object]) -> Path:
        """Call `write_file` on a temporary path, record the file, and rename it to `name`."""
        target = self.path / name
        with tempfile.TemporaryDirectory(prefix=f"{_RESERVED_PREFIX}-", dir=self.path) as staging:
            staged_path = Path(staging) / target.name
            write_file(staged_path)
            self.validate_names([name])
            checksums = [_compute_checksum(staged_path)]
            if target.exists() and self._entries[name].status == "legacy":
                self._save_manifest()
                self._move_to_backup(name)
            elif target.exists():
                checksums += self._entries[name].checksums
            entry = _Entry(command=self._command, checksums=checksums, status="pending")
            self._entries[name] = entry
            self._save_manifest()
            target.parent.mkdir(parents=True, exist_ok=True)
            staged_path.replace(target)
        del entry.checksums[1:]
        is_first_write = not self._written_names
        self._written_names.add(name)
        if is_first_write:  # Not before, so that a failed run preserves the old results.
            self._remove_stale_outputs()
        return target

    def mark_complete(self) -> None:
        """Record that the results are finished, so that replacing them needs --overwrite."""
        for name in self._written_names:
            self._entries[name].status = "complete"
        self._save_manifest()


@contextmanager
def open_output_directory(
    path: Path,
    command: Command,
    overwrite: bool,
    inputs: Iterable[str | Path | None] = (),
    can_resume: bool = False,
) -> Iterator[OutputDirectory]:
    """Lock `path` for one command. `inputs` are its arguments that may name files."""
    with lock_directory(path):
        output = OutputDirectory(path, command, _expand_inputs(inputs))
        if not overwrite:
            output.validate_empty(can_resume)
        yield output
