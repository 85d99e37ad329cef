"""Directory locks, atomic writes, and CSV output that is safe to open in a spreadsheet."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from bayes_rt.utils.errors import InputError

LOCK_NAME = ".bayes-rt.lock"
_LOCK_TIMEOUT_SECONDS = 0.5  # Allows for a run that is just exiting.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def validate_writable_directory(directory: Path) -> None:
    """Raise InputError unless `directory` is writable or can be created."""
    ancestor = next(filter(os.path.lexists, (directory, *directory.absolute().parents)))
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"{ancestor} is not a writable directory. Choose another path.")


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it. The operating system unlocks it if the process dies."""
    validate_writable_directory(directory)
    is_new = not directory.exists()
    lock = FileLock(directory / LOCK_NAME, timeout=_LOCK_TIMEOUT_SECONDS)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{directory} is in use by another bayes-rt run. Wait for that run to finish, or "
            "choose another directory."
        ) from None
    except OSError as error:
        raise InputError(f"Could not lock {directory}: {error}. Choose another path.") from error
    try:
        yield
    finally:
        # Unlinked while locked: filelock retries if it acquires a lock on an unlinked file.
        with suppress(OSError):
            (directory / LOCK_NAME).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):  # Fails unless it is empty.
                directory.rmdir()


def _rename_exclusively(source: Path, target: Path) -> None:
    """Create `target` as a hard link, which fails if another process has just created it."""
    try:
        target.hardlink_to(source)
    except OSError:  # The target exists, or the file system has no hard links.
        validate_new_path(target, overwrite=False)
        source.replace(target)


def validate_new_path(path: Path, overwrite: bool) -> None:
    """Raise InputError if `path` exists and `overwrite` is false."""
    if os.path.lexists(path) and not overwrite:
        raise InputError(
            f"{path} already exists. Choose another name, or pass overwrite=True (--overwrite)."
        )


def write_atomically(path: Path, content: bytes, overwrite: bool) -> Path:
    """Write a file so that a kill or a full disk leaves the old content or the complete new one."""
    validate_new_path(path, overwrite)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            temporary_path.replace(path)
        else:
            _rename_exclusively(temporary_path, path)
    except OSError as error:
        raise InputError(
            f"Could not write {path}: {error.strerror}. Choose another path."
        ) from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()
    return path


def _escape_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value


def _escape_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.astype(object).map(_escape_formula)


def write_csv(table: pd.DataFrame, path: Path, overwrite: bool) -> Path:
    """Write `table` atomically, prefixing an apostrophe to text that resembles a formula."""
    escaped = table.apply(_escape_column).rename(columns=_escape_formula)
    return write_atomically(path, escaped.to_csv(index=False).encode(), overwrite)
