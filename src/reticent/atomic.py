"""Writing a file or a folder so that it appears whole or not at all."""

import functools
import hashlib
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import platformdirs

from reticent.errors import InputError

_RESERVED_BYTES = 8 * 2**20  # more than a usual model takes

Paying = TypeVar("Paying", bound=Callable[[Any], Any])


def require_writable(path: Path) -> None:
    """Fail now if writing a new file or folder there later would."""
    require_free(path)
    with staging_folder(path) as staging:
        (staging / path.name).touch()  # the name may be too long


def saved_by(save: Callable[[Any, Path], None]) -> Callable[[Paying], Paying]:
    """For a function whose result is paid for, and so must not be lost. It is saved at its options' `out`."""

    def decorate(pay: Paying) -> Paying:
        @functools.wraps(pay)
        def run(options: Any) -> Any:
            if options.out is None:
                return pay(options)
            with _claimed(path := Path(options.out)):
                with _room_beside(path):
                    result = pay(options)
                try:
                    save(result, path)
                except InputError as error:
                    raise InputError(f"{error} {_saved_elsewhere(result, save, path.name)}".strip()) from error
            return result

        return cast(Paying, run)

    return decorate


@contextmanager
def _claimed(path: Path) -> Iterator[None]:
    """The lock ends with its process, so a run that was killed does not block the next."""
    require_writable(path)
    marker = path.parent / f".partial-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:32]}"
    with _writing(path, "--out"):
        lock = marker.open("ab")
    with lock:
        try:
            if os.name == "posix":
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"Another run is writing {path}. Choose another --out.") from error
        try:
            require_free(path)
            yield
        finally:
            marker.unlink(missing_ok=True)


@contextmanager
def _room_beside(path: Path) -> Iterator[None]:
    with _writing(path, "--out"):
        room = tempfile.TemporaryFile(dir=path.parent, buffering=0)  # noqa: SIM115
    with room:
        with _writing(path, "--out"):
            for _ in range(_RESERVED_BYTES >> 20):
                room.write(bytes(2**20))
        yield


def _saved_elsewhere(result: Any, save: Callable[[Any, Path], None], name: str) -> str:
    for parent in (platformdirs.user_data_path("reticent") / "unsaved", Path(tempfile.gettempdir())):
        with suppress(InputError, OSError):
            parent.mkdir(parents=True, exist_ok=True)
            save(result, place := Path(tempfile.mkdtemp(prefix="reticent-", dir=parent), name))
            return f"What was paid for has been kept in {place}. Move it from there, and do not run again."
    return ""


def require_free(path: Path, option: str = "--out") -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and is never overwritten. Choose another {option}.")


def write_folder(folder: Path, files: Mapping[str, bytes], *, secret: bool = False) -> None:
    """Files are written in order, so put last the one without which the folder does not load."""
    require_free(folder)
    with staging_folder(folder, mode=0o700 if secret else 0o777) as staging:
        for name, content in files.items():
            _write(staging / name, content, secret)
        _sync(staging)
        staging.rename(folder)
        _sync(folder.parent)


def write_file(path: Path, content: bytes, *, secret: bool = False, replaces: bool = False) -> None:
    if not replaces:
        require_free(path)
    with staging_folder(path) as staging:
        _write(staged := staging / path.name, content, secret)
        if replaces:
            staged.replace(path)
        else:
            publish(staged, path)


def require_overwritable(path: Path) -> None:
    """Fail now if `overwrite` later would, and harm no file that is there."""
    if path.is_dir() or not path.absolute().parent.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"{path} cannot be written: it is a folder, in none, or read-only. Choose another --out.")
    if not _is_stream(path):
        with staging_folder(path.resolve()):
            pass


def overwrite(path: Path, content: bytes) -> None:
    """The old file stays until the new one is whole, and passes on its permissions. A pipe is simply written to."""
    with _writing(path, "--out"):
        if _is_stream(path):
            path.write_bytes(content)
            return
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
        write_file(path.resolve(), content, secret=mode is not None, replaces=True)
        if mode is not None:
            path.chmod(mode)


@contextmanager
def staging_folder(path: Path, option: str = "--out", mode: int = 0o700) -> Iterator[Path]:
    """A hidden folder beside `path`, which is gone afterwards. A failure to write blames the user's `option`."""
    staging = path.parent / f".partial-{uuid.uuid4().hex}"
    with _writing(path, option):
        path.parent.mkdir(parents=True, exist_ok=True)
        staging.mkdir(mode)
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def publish(staged: Path, path: Path, option: str = "--out") -> None:
    try:
        os.link(staged, path)  # unlike a rename, this cannot replace a file that has just appeared
    except OSError:  # either one has, or the file system has no links
        require_free(path, option)
        staged.rename(path)
    _sync(path.parent)


@contextmanager
def _writing(path: Path, option: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}. Choose another {option}.") from error


def _write(path: Path, content: bytes, secret: bool) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600 if secret else 0o666)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _is_stream(path: Path) -> bool:
    return path.exists() and (not path.is_file() or str(path).startswith(("/dev/std", "/dev/fd/")))
