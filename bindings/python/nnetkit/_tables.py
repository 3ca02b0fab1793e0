"""Kaldi's ark and scp tables, of matrices or vectors."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator

from numpy.typing import ArrayLike

from ._library import (
    Array,
    Error,
    Flag,
    Handle,
    Name,
    Views,
    as_flags,
    as_floats,
    call,
    encode,
    encode_file,
    next_entry,
)


def _specifier(table: Name) -> bytes:
    if not isinstance(table, os.PathLike):
        return encode(table)
    path = encode_file(table)
    return (b"scp:" if path.endswith(b".scp") else b"ark:") + path


def read_table(rspecifier: Name, **flags: Flag) -> Iterator[tuple[str, Array]]:
    """Yields each key with its matrix or vector, in order and one at a time.

    `rspecifier` is such as "scp:feats.scp". A Path is an archive, unless it ends in ".scp". The
    keyword `shard` is such as "2/4".
    """
    reader = Handle("reader", "new", _specifier(rspecifier), as_flags(flags))

    def entries() -> Iterator[tuple[str, Array]]:
        try:
            while (entry := next_entry("reader_next", reader)) is not None:
                yield entry
        finally:
            reader.free()

    return entries()


def _close_if_ours(writer: Handle, process: int) -> None:
    # A forked child has a copy of the pending bytes, which are its parent's to write.
    if os.getpid() == process:
        call("writer_close", writer)


class TableWriter:
    """Writes `writer[key] = array` to a table: a matrix for a 2-D array, and a vector for a 1-D one.

    `wspecifier` is such as "ark,scp:a.ark,a.scp", or the Path of an archive. The keywords are
    `compress` and `compression_method`. Use it in a `with` statement, or call `close`.
    """

    def __init__(self, wspecifier: Name, **flags: Flag) -> None:
        self._handle = Handle("writer", "new", _specifier(wspecifier), as_flags(flags))
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._close = weakref.finalize(self, _close_if_ours, self._handle, self._process)

    def __setitem__(self, key: str, value: ArrayLike) -> None:
        if os.getpid() != self._process:
            raise Error("a forked process needs a TableWriter of its own")
        array = as_floats(value, f"entry {key}", 1, 2)
        with self._lock:
            if not self._close.alive:
                raise Error("the table is closed")
            call("writer_write", self._handle, encode(key), Views([array]), int(array.ndim == 1))

    def close(self) -> None:
        """Writes what is pending. A full disk or a failed command may show only now."""
        with self._lock:
            self._close()

    def __enter__(self) -> TableWriter:  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, error_type: object, *error: object) -> None:
        if error_type is None:
            self.close()
        elif self._close.detach():  # Unclosed, the table leaves the old files as they were.
            self._handle.free()
