"""The binding to nnetkit.h. ctypes releases the interpreter's lock during each call."""

from __future__ import annotations

import ctypes
import os
import re
import struct
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from ctypes import c_char_p, c_int, c_int32, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn, TypeAlias
from urllib.parse import quote_from_bytes

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float32]
Name: TypeAlias = str | os.PathLike[str]
Flag: TypeAlias = bool | int | float | Name | Sequence[Name] | None

_INT32_MAX = 2**31 - 1
# What Kaldi's file names would trim, or take for a command, a standard stream or an offset.
_NOT_A_PLAIN_FILE = re.compile(rb"^(\s|[|-]|\xef\xbb\xbf)|(\s|[|]|:\d+)$")


class Error(Exception):
    """Bad input, or a failing system. Its message is the one that the tools would print."""


Error.__module__ = "nnetkit"

_library = ctypes.CDLL(str(Path(__file__).parent / "libnnetkit.so.0"))
_library.nnetkit_last_error.restype = c_char_p
_library.nnetkit_version.restype = c_char_p


def version() -> str:
    return os.fsdecode(_library.nnetkit_version())


class _Signals:
    """Runs Python's signal handlers during a long call, which stops if one of them raises."""

    def __init__(self) -> None:
        self.thread: int | None = None
        self.raised: list[BaseException] = []
        answers = self._answers()
        next(answers)
        self.check = ctypes.CFUNCTYPE(c_int)(answers.__next__)

    def _answers(self) -> Iterator[int]:
        # A handler runs as soon as Python code does. Only a generator can resume inside a `try`.
        while True:
            try:
                yield len(self.raised)
                while True:
                    yield len(self.raised)
            except GeneratorExit:
                return
            except BaseException as error:  # noqa: BLE001 (`call` raises it)
                self.raised.append(error)


_signals = _Signals()


def _in_keywords(message: str, arguments: Sequence[object]) -> str:
    """A message about a flag that was given as a keyword speaks of keywords."""
    given = {k.replace("_", "-"): k for a in arguments for k in getattr(a, "keywords", ())}
    about = re.match(r'(?:unknown flag ")?--([\w.-]+)', message)
    if about is None or about[1] not in given:
        return message

    def keyword(flag: re.Match[str]) -> str:
        name: str = given.get(flag[2], flag[2].replace("-", "_"))
        return repr(name) if flag[1] else name

    return re.sub(
        r'("?)(?<![\w-])--([\w.-]*\w)\1',
        keyword,
        message.replace("unknown flag", "unknown keyword"),
    )


def call(name: str, *arguments: object) -> None:
    """Calls nnetkit_NAME. A plain int goes as a C int, so a size_t must be wrapped."""
    thread = threading.get_ident()
    if thread != _signals.thread and thread == threading.main_thread().ident:
        _signals.thread = thread
        _library.nnetkit_set_interrupt_check(_signals.check)
    status = getattr(_library, "nnetkit_" + name)(*arguments)
    if _signals.raised and thread == _signals.thread:
        raise _signals.raised.pop()
    if status != 0:
        message = _library.nnetkit_last_error().decode(errors="backslashreplace")
        raise Error(_in_keywords(message, arguments))


class Handle:
    """A pointer that `maker` returns through its last argument. It is freed with this object."""

    def __init__(self, kind: str, maker: str, *arguments: object) -> None:
        self._as_parameter_ = c_void_p()
        call(f"{kind}_{maker}", *arguments, ctypes.byref(self._as_parameter_))
        self.address = self._as_parameter_.value
        self.free = weakref.finalize(
            self, getattr(_library, f"nnetkit_{kind}_free"), self._as_parameter_
        )
        # At exit, another thread may still be using it.
        self.free.atexit = False

    def __reduce__(self) -> NoReturn:
        raise Error(
            "streams, tables and recognisers cannot be pickled or copied; make one in each process, or fork"
        )


class _Matrix(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("rows", c_int32), ("cols", c_int32), ("owner", c_void_p))


class _Owner:
    """The base of an array whose memory is an nnetkit_matrix's."""

    __slots__ = ("__array_interface__", "_matrix")
    _free = _library.nnetkit_matrix_free
    _FLOAT32 = np.dtype(np.float32).str

    def __init__(self, matrix: _Matrix) -> None:
        self._matrix = ctypes.byref(matrix)
        self.__array_interface__ = {
            "version": 3,
            "typestr": self._FLOAT32,
            "shape": (matrix.rows, matrix.cols),
            # An empty matrix has no memory, and NumPy takes no null pointer.
            "data": (matrix.data or matrix.owner, False),
        }

    def __del__(self) -> None:
        self._free(self._matrix)


def call_for_arrays(count: int, name: str, *arguments: object) -> list[Array]:
    """For the functions whose last argument receives `count` matrices."""
    matrices = (_Matrix * count)()
    call(name, *arguments, matrices)
    return [np.asarray(_Owner(matrix)) for matrix in matrices]


def call_for_array(name: str, *arguments: object) -> Array:
    return call_for_arrays(1, name, *arguments)[0]


def as_floats(values: ArrayLike, what: str, *ranks: int) -> Array:
    """float32 whose rows are each contiguous. It is `values` itself if that will do."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise Error(f"{what}: {error}") from error
    if array.ndim not in ranks or array.dtype.kind not in "fiub":
        wanted = " or ".join(f"{rank}-D" for rank in ranks)
        raise Error(
            f"{what}: expected a {wanted} array of real numbers, got {array.dtype} of shape {array.shape}"
        )
    if array.dtype == np.float32 and array.flags.aligned:
        steps = array.strides
        if steps[-1] == 4 and (array.ndim == 1 or steps[0] >= 4 * array.shape[1]):
            return array
    return np.array(array, np.float32, order="C")


def view_of(array: Array) -> tuple[int, int, int, int]:
    """The fields of an nnetkit_view, for an array from `as_floats`. A vector is one row."""
    rows, cols = array.shape if array.ndim == 2 else (1, len(array))
    if rows > _INT32_MAX or cols > _INT32_MAX:
        raise Error(f"an array of shape {array.shape} is too large")
    return array.ctypes.data, rows, cols, array.strides[0] // 4


class Views:
    """An array of nnetkit_view, which keeps the arrays alive."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self._arrays = arrays
        self._as_parameter_ = b"".join([struct.pack("Piiq", *view_of(array)) for array in arrays])


def pointer_and_size(vector: Array) -> tuple[c_void_p, c_size_t]:
    """The pointer keeps `vector` alive."""
    return vector.ctypes.data_as(c_void_p), c_size_t(len(vector))


def encode(name: Name) -> bytes:
    try:
        encoded = os.fsencode(name)
    except (TypeError, UnicodeError) as error:
        raise Error(str(error)) from error
    if b"\0" in encoded:
        raise Error(f"{name!r} holds a null character")
    return encoded


def encode_file(name: Name) -> bytes:
    """A str is one of Kaldi's file names, which may be a command. A Path is only ever a file."""
    encoded = encode(name)
    if isinstance(name, str) or not _NOT_A_PLAIN_FILE.search(encoded):
        return encoded
    return b"file://" + quote_from_bytes(encoded).encode()


def as_flags(keywords: Mapping[str, Flag]) -> ctypes.Array[c_char_p]:
    """None leaves a flag out, and a list gives it several times."""
    words = []
    for name, values in keywords.items():
        for value in values if isinstance(values, (list, tuple)) else [values]:
            if isinstance(value, os.PathLike):
                words.append(encode(f"--{name}=") + encode_file(value))
            elif isinstance(value, (bool, np.bool_)):
                words.append(encode(f"--{name}={str(value).lower()}"))
            elif value is not None:
                words.append(encode(f"--{name}={value}"))
    flags = (c_char_p * (len(words) + 1))(*words)
    vars(flags)["keywords"] = tuple(keywords)
    return flags


def for_another_process(
    source: object, flags: Mapping[str, Flag]
) -> tuple[Path | None, dict[str, Any]]:
    """A model's arguments, with paths that hold in any working folder. None if it has no path."""

    def absolute(name: Any) -> Any:
        if isinstance(name, (list, tuple)):
            return [absolute(each) for each in name]
        exists = isinstance(name, (str, os.PathLike)) and os.path.exists(name)
        return Path(name).absolute() if exists else name

    path = absolute(source)
    files = {
        name: absolute(flags[name]) for name in ("config", "extra_words", "graph") if name in flags
    }
    return path if isinstance(path, Path) else None, {**flags, **files}


def next_entry(name: str, *arguments: object) -> tuple[str, Array] | None:
    """For the functions that give a name and a matrix or vector, or else NULL."""
    key, value, is_vector = c_char_p(), _Matrix(), c_int()
    call(name, *arguments, ctypes.byref(key), ctypes.byref(value), ctypes.byref(is_vector))
    if key.value is None:
        return None
    array = np.asarray(_Owner(value))
    return os.fsdecode(key.value), array[0] if is_vector else array
