"""Audio in its forms, as the float32 samples that the library takes."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from ctypes import c_float, c_int, c_size_t, c_void_p
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._library import Array, Error, Name, as_floats, call, encode_file

Samples: TypeAlias = ArrayLike | bytes | bytearray | memoryview
Audio: TypeAlias = Name | Samples

_INT16_SCALE = 32768
_LOUDEST_FLOAT = 16
_FILE_SIGNATURES = (
    b"RIFF",
    b"RF64",
    b"fLaC",
    b"OggS",
    b"ID3\2",
    b"ID3\3",
    b"ID3\4",
    b"FORM",
    b"NIST",
)
_BlockUser = ctypes.CFUNCTYPE(c_int, c_void_p, c_float, c_void_p, c_size_t)


def at_int16_scale(samples: Samples) -> Array:
    """One channel, from int16 or its bytes, or from floats between -1 and 1."""
    if isinstance(samples, (bytes, bytearray, memoryview)):
        data = bytes(samples)
        if len(data) % 2 != 0:
            raise Error(f"bytes hold 16-bit samples, so there cannot be {len(data)}")
        samples = np.frombuffer(data, "<i2")
    floats = as_floats(samples, "the samples of one channel", 1, 2)
    if floats.ndim == 2:
        if floats.shape[1] != 1:
            raise Error(f"samples are of one channel, shaped (N,) or (N, 1); got {floats.shape}")
        floats = np.ascontiguousarray(floats[:, 0])
    kind = np.asarray(samples).dtype
    if kind.kind == "i" and kind.itemsize == 2:
        return floats
    if kind.kind != "f":
        raise Error(f"samples are int16, or floats from -1 to 1; got {kind}")
    peak = np.abs(floats).max(initial=0)
    if _LOUDEST_FLOAT < peak < np.inf:
        raise Error(
            f"float samples run from -1 to 1, but these reach {peak}; divide them by {_INT16_SCALE}"
        )
    return floats * np.float32(_INT16_SCALE)


def for_each_block(
    audio: Audio, rate: float | None, default_rate: float, use: Callable[[Array, float], None]
) -> None:
    """Calls use(samples, rate) at least once. A file's block lasts only during the call."""
    source: tuple[object, ...]
    if isinstance(audio, (str, os.PathLike)):
        function, source = "audio_read", (encode_file(audio),)
    elif isinstance(audio, (bytes, bytearray)) and audio.startswith(_FILE_SIGNATURES):
        function, source = "audio_from_bytes", (bytes(audio), c_size_t(len(audio)))
    else:
        return use(at_int16_scale(audio), default_rate if rate is None else rate)

    # An exception cannot pass through C, so it stops the reading and is raised after it.
    raised: list[BaseException] = []

    def use_block(_: object, file_rate: float, address: int | None, count: int) -> int:
        try:
            if rate not in (None, file_rate):
                raise Error(f"sample_rate is {rate}, but the file is at {file_rate:g} Hz")
            block = (c_float * count).from_address(address) if address else ()
            use(np.asarray(block, np.float32), file_rate)
        except BaseException as exception:  # noqa: BLE001
            raised.append(exception)
        return len(raised)

    try:
        call(function, *source, None, _BlockUser(use_block), None)
    finally:
        if raised:
            raise raised[0] from None
