"""A file's bytes, unpacked if they are compressed, and then as text."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from reticent.data_file import DataFile
from reticent.errors import InputError
from reticent.progress import log
from reticent.tables.limits import require_modest_growth

ZIP = b"PK\x03\x04"

_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": lambda raw: _Streams(raw, bz2.BZ2Decompressor),
    b"\xfd7zXZ": lambda raw: _Streams(raw, lzma.LZMADecompressor),
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Byte by byte, so that one badly encoded private cell cannot change how the rest of the file is read.
_BAD_BYTE = re.compile("[\udc80-\udcff]")  # as surrogateescape leaves it
_AS_WINDOWS_TEXT = {0xDC00 + byte: bytes([byte]).decode("cp1252", errors="replace") for byte in range(128, 256)}
_PEEK = 2**16
_DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
    UnicodeError,
)


@contextmanager
def opened(file: DataFile) -> Iterator["io.BufferedReader[Any]"]:
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(io.BufferedReader(io.FileIO(file), _PEEK))
            start, size = raw.peek(8)[:8], os.fstat(raw.fileno()).st_size
            opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
            if opener or os.fspath(file).lower().endswith(".bz2"):
                inner = stack.enter_context((opener or _OPENERS[b"BZh91AY"])(raw))
            elif start.startswith(ZIP) and os.fspath(file).lower().endswith(".zip"):
                inner = _only_member(stack.enter_context(archive(raw, str(file), at_once=False)), str(file))
            else:
                yield raw
                return
            yield io.BufferedReader(_Measured(inner, size, str(file)), _PEEK)
    except _DAMAGE as error:
        raise damaged(str(file), error) from error


def damaged(source: str, cause: object) -> InputError:
    return InputError(f"{source} is cut short or damaged ({cause}). Export it again.")


def locked(source: str) -> InputError:
    return InputError(f"{source} is protected by a password. Save a copy without one.")


def seekable(stream: IO[bytes]) -> IO[bytes]:
    return stream if stream.seekable() else io.BytesIO(stream.read())


def archive(stream: IO[bytes], source: str, *, at_once: bool = True) -> zipfile.ZipFile:
    """A zip file, such as a workbook, that is known to be readable and of a modest size."""
    stream = seekable(stream)
    packed = stream.seek(0, os.SEEK_END)
    found = zipfile.ZipFile(stream)
    if any(member.flag_bits & 1 for member in found.infolist()):
        raise locked(source)
    require_modest_growth(packed, sum(member.file_size for member in found.infolist()), source, at_once=at_once)
    return found


def opening_text(stream: io.BufferedReader, file: DataFile) -> str:
    """The start of the text, which stays unread."""
    return stream.peek(_PEEK).decode(_encoding(stream, file), errors="replace").removeprefix("\ufeff")


def text_lines(stream: io.BufferedReader, file: DataFile, longest: int | None = None) -> Iterator[str]:
    """With their line ends, of any kind."""
    encoding, has_bad_bytes = _encoding(stream, file), False
    is_guessed = encoding == "utf-8" and not file.encoding
    lines = io.TextIOWrapper(stream, encoding, errors="surrogateescape" if is_guessed else "replace", newline="")
    try:
        for number, line in enumerate(iter(partial(lines.readline, longest or -1), ""), 1):
            if len(line) == longest:
                raise InputError(f"Line {number} of {file} has over {longest:,} characters, which is the limit.")
            if is_guessed and not line.isascii() and _BAD_BYTE.search(line):
                line, has_bad_bytes = line.translate(_AS_WINDOWS_TEXT), True
            yield line if number > 1 else line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(f"{file} is not written in {encoding} ({error}). Pass another --encoding.") from error
    if has_bad_bytes:
        log.warning("%s is not all UTF-8, and the rest was read as Windows-1252. If it is not, pass --encoding.", file)


def _encoding(stream: io.BufferedReader, file: DataFile) -> str:
    start = stream.peek(8)[:8]
    if marked := next((name for mark, name in _MARKS.items() if start.startswith(mark)), None):
        return marked
    if file.encoding:
        return file.encoding
    if len(start) == 8 and all(start[::2]) != all(start[1::2]) and not (any(start[::2]) and any(start[1::2])):
        return "utf-16-le" if start[0] else "utf-16-be"
    return "utf-8"


class _Streams(io.RawIOBase):
    """All the streams of an xz or bzip2 file. Python's own readers stop in silence at padding or at a damaged one."""

    def __init__(self, raw: IO[bytes], unpacker: Callable[[], Any]) -> None:
        self._raw, self._make, self._current = raw, unpacker, unpacker()

    def read(self, size: int = -1) -> bytes:
        while True:
            if self._current.eof:
                pieces = itertools.chain([self._current.unused_data], iter(partial(self._raw.read, _PEEK), b""))
                if not (packed := next(filter(None, (piece.lstrip(b"\0") for piece in pieces)), b"")):
                    return b""
                self._current = self._make()
            elif (
                not (packed := self._raw.read(_PEEK) if self._current.needs_input else b"")
                and self._current.needs_input
            ):
                raise EOFError("it ends in the middle of a stream")
            try:
                if chunk := self._current.decompress(packed, size):
                    return bytes(chunk)
            except OSError as error:  # which is how bz2 reports damage
                raise EOFError(error) from error


class _Measured(io.RawIOBase):
    """Stops a small file from unpacking without end."""

    def __init__(self, inner: IO[bytes], packed: int, source: str) -> None:
        self._inner, self._packed, self._source, self._unpacked = inner, packed, source, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._inner.read(len(buffer))
        self._unpacked += len(chunk)
        require_modest_growth(self._packed, self._unpacked, self._source, at_once=False)
        buffer[: len(chunk)] = chunk
        return len(chunk)


def _only_member(found: zipfile.ZipFile, source: str) -> IO[bytes]:
    names = [name for name in found.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(f"{source} holds {len(names)} files. Unpack it, and name the table.")
    return found.open(names[0])
