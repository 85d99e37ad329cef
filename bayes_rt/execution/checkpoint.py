"""Store each finished step of a seeded computation, so that a later run can resume it.

A checkpoint is a directory with an index (the run's identity, in JSON) and one file per step. A
step file holds a SHA-256 checksum and a pickle. Only arrays, random generators and the samplers'
records are unpickled, so loading a checkpoint executes no code.
"""

import hashlib
import io
import json
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from bayes_rt.utils.errors import InputError
from bayes_rt.utils.files import lock_directory, write_atomically

FORMAT_VERSION = 4
_INDEX_NAME = "checkpoint.json"
_PROGRAM = "bayes-rt"
_CHECKSUM_BYTES = 32
_STEP_PATTERN = r"\d{5,}\.step"
_PARTIAL_PATTERN = r"\.[0-9a-f]{32}\.partial"  # Left by a kill during `write_atomically`.
_ALLOWED_GLOBALS = {
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "numpy.random._pcg64": {"PCG64"},
    "numpy.random._pickle": {"__bit_generator_ctor", "__generator_ctor"},
    "numpy.random.bit_generator": {"SeedSequence", "__pyx_unpickle_SeedSequence"},
    "bayes_rt.inference.mcmc.chain": {"LevelBatch"},
}


class CheckpointMismatchError(InputError):
    """A checkpoint is intact, but belongs to another run or an older format."""


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _ALLOWED_GLOBALS.get(module, ()):
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not allowed")
        return super().find_class(module, name)


def _build_damaged_step_error(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Delete it to recompute that step.")


def read_index(directory: Path | None) -> dict[str, Any]:
    """Return the identity of the run that `directory` belongs to, or {} if it has no index."""
    if directory is None or not (path := directory / _INDEX_NAME).exists():
        return {}
    try:
        index = json.loads(path.read_bytes())
        if index["format"] <= FORMAT_VERSION:
            # Formats 1 and 2 do not name the program, but always hold these settings.
            if index.get("program") != _PROGRAM and not {"seed", "max_draws"} <= index.keys():
                raise KeyError("program")
            return index
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or was not written by bayes-rt ({error}). Choose another "
            "directory."
        ) from error
    raise InputError(
        f"The checkpoint in {directory} was written by a newer bayes-rt. Upgrade, or delete it."
    )


def _list_matching(directory: Path, pattern: str) -> list[Path]:
    return [path for path in directory.glob("*") if re.fullmatch(pattern, path.name)]


def _list_model_checkpoints(directory: Path) -> list[Path]:
    """List the numbered subdirectories that `fit_all` writes, one per model."""
    paths = _list_matching(directory, r"\d+")
    return [path for path in paths if (path / _INDEX_NAME).exists() and not path.is_symlink()]


def has_steps(directory: Path) -> bool:
    """Return whether the checkpoint, or that of any of its models, has a finished step."""
    directories = [directory, *_list_model_checkpoints(directory)]
    return any(_list_matching(path, _STEP_PATTERN) for path in directories)


def delete_checkpoint(directory: Path) -> None:
    """Delete a checkpoint's index and steps, and no other file."""
    if not read_index(directory):
        return
    with lock_directory(directory):
        for subdirectory in _list_model_checkpoints(directory):
            delete_checkpoint(subdirectory)
        for path in _list_matching(directory, f"{_STEP_PATTERN}|{_PARTIAL_PATTERN}"):
            path.unlink()
        (directory / _INDEX_NAME).unlink()
    with suppress(OSError):
        directory.rmdir()


def _validate_identity(directory: Path, identity: Mapping[str, Any]) -> None:
    """Raise if `directory` holds steps that the run with this identity cannot resume."""
    index = read_index(directory)
    if not has_steps(directory):
        return
    if not index:
        raise InputError(
            f"{directory} holds .step files but no {_INDEX_NAME}. Choose another directory."
        )
    if index["format"] < FORMAT_VERSION:
        raise CheckpointMismatchError(
            f"The checkpoint in {directory} has format {index['format']}, and this version "
            f"resumes only format {FORMAT_VERSION}. Choose another directory."
        )
    differing_keys = [key for key in {**index, **identity} if index.get(key) != identity.get(key)]
    if differing_keys:
        raise CheckpointMismatchError(
            f"The checkpoint in {directory} belongs to another run: it differs in "
            f"{', '.join(differing_keys)}. Repeat that run, or choose another directory."
        )


@contextmanager
def open_checkpoint(
    directory: Path | None, identity: Mapping[str, Any]
) -> Iterator[CheckpointStore]:
    """Open a `CheckpointStore`, and lock its directory against other runs."""
    with lock_directory(directory) if directory else nullcontext():
        yield CheckpointStore(directory, identity)


class CheckpointStore:
    """The finished steps of one run, numbered from 1.

    Parameters
    ----------
    directory : Path or None
        Where to store the steps. With None they stay in memory, for `save_on_interrupt`.
    identity : mapping
        JSON data with everything that determines the steps' results.

    Raises
    ------
    CheckpointMismatchError
        If `directory` holds steps of a run with another identity.
    """

    def __init__(self, directory: Path | None, identity: Mapping[str, Any]) -> None:
        identity = {"program": _PROGRAM, "format": FORMAT_VERSION, **identity}
        self.directory = directory
        self._identity_json = json.dumps(identity, sort_keys=True).encode()
        self._unsaved_payloads: dict[int, bytes] = {}
        self._step_count = 0
        if directory is not None:
            _validate_identity(directory, identity)
            write_atomically(directory / _INDEX_NAME, self._identity_json, overwrite=True)

    def _get_step_path(self, step_number: int) -> Path:
        assert self.directory
        return self.directory / f"{step_number:05}.step"

    def _compute_checksum(self, step_number: int, payload: bytes) -> bytes:
        """Hash the payload with the identity and the step number, so that it is valid only here."""
        return hashlib.sha256(b"%b|%d|%b" % (self._identity_json, step_number, payload)).digest()

    def _write_payload(self, step_number: int, payload: bytes) -> None:
        if self.directory is None:
            self._unsaved_payloads[step_number] = payload
        else:
            content = self._compute_checksum(step_number, payload) + payload
            write_atomically(self._get_step_path(step_number), content, overwrite=True)

    def load_step(self, step_number: int) -> Any:
        """Return a step's stored result, or None if there is none."""
        if self.directory is None or not (path := self._get_step_path(step_number)).exists():
            return None
        content = path.read_bytes()
        payload = content[_CHECKSUM_BYTES:]
        if self._compute_checksum(step_number, payload) != content[:_CHECKSUM_BYTES]:
            cause = "its checksum is wrong, or it belongs to another run or step"
            raise _build_damaged_step_error(path, cause)
        try:
            return _RestrictedUnpickler(io.BytesIO(payload)).load()
        except pickle.UnpicklingError as error:
            raise _build_damaged_step_error(path, error) from error

    def save_step(self, step_number: int, result: Any) -> Any:
        """Store `result`, and return the copy that `load_step` would.

        The caller must continue with that copy. Rounding depends on the arrays' memory layout, so
        the original could give other draws than a resumed run.
        """
        payload = pickle.dumps(result)
        self._write_payload(step_number, payload)
        return _RestrictedUnpickler(io.BytesIO(payload)).load()

    def run_step[Result](self, compute: Callable[[], Result]) -> Result:
        """Load the next step's result, or else compute and store it.

        A resumed run skips `compute`, which therefore must not advance a random generator that a
        later step uses, unless that generator is part of the result.
        """
        self._step_count += 1
        result = self.load_step(self._step_count)
        if result is None:
            result = self.save_step(self._step_count, compute())
        return result

    @contextmanager
    def save_on_interrupt(
        self, compute_identity: Callable[[], Mapping[str, Any]]
    ) -> Iterator[None]:
        """On Ctrl-C, move in-memory steps to a temporary directory and note how to resume."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            if self._unsaved_payloads:
                directory = Path(tempfile.mkdtemp(prefix="bayes-rt-"))
                disk_store = CheckpointStore(directory, compute_identity())
                for step_number, payload in self._unsaved_payloads.items():
                    disk_store._write_payload(step_number, payload)
                self.directory = directory
            if self.directory:
                interrupt.add_note(
                    "The finished steps are saved. To resume, call again with "
                    f"checkpoint={str(self.directory)!r}."
                )
            raise
