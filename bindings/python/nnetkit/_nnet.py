"""Networks, for their trainable values."""

from __future__ import annotations

import threading
from collections.abc import Iterator, MutableMapping
from ctypes import c_size_t
from difflib import get_close_matches

import numpy as np
from numpy.typing import ArrayLike

from ._library import (
    Array,
    Error,
    Handle,
    Name,
    Views,
    as_floats,
    call,
    call_for_array,
    encode,
    encode_file,
    next_entry,
)


class _UnknownParameter(Error, KeyError):
    __str__ = Error.__str__


class Parameters(MutableMapping[str, Array]):
    """Maps names such as "tdnn1.affine.bias" to arrays. Its names and their shapes are fixed."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._arrays = arrays

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            hints = [
                f'; did you mean "{near}"?'
                for near in get_close_matches(str(name), self._arrays, 1)
            ]
            raise _UnknownParameter(f'there is no parameter named "{name}"' + "".join(hints))
        return self._arrays[name]

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        shape, array = self[name].shape, as_floats(value, name, 1, 2)
        if array.shape != shape:
            raise Error(f"{name} has the shape {shape}, not {array.shape}")
        if not np.isfinite(array).all():
            raise Error(f"{name}: the values are not all finite")
        self._arrays[name] = array.copy()

    def __delitem__(self, name: str) -> None:
        raise Error(f"{name}: a parameter cannot be removed")

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


class Nnet:
    """A network to inspect or change. To run it, write it and open a `Model`."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._lock = threading.Lock()
        arrays: dict[str, Array] = {}
        while entry := next_entry("nnet_get_parameter", handle, c_size_t(len(arrays))):
            arrays[entry[0]] = entry[1]
        self._parameters = Parameters(arrays)

    @classmethod
    def read(cls, name: Name) -> Nnet:
        """Reads a raw network or a `.mdl`."""
        return cls(Handle("nnet", "read", encode_file(name)))

    @property
    def parameters(self) -> Parameters:
        """The trainable arrays, by name. Assign to them, or change them in place."""
        return self._parameters

    def scale_and_offset(self, component: str) -> tuple[Array, Array]:
        """For a component such as BatchNorm, which outside training is `x * scale + offset`."""
        with self._lock:
            self._store()
            scale, offset = call_for_array("nnet_scale_and_offset", self._handle, encode(component))
        return scale, offset

    def write(self, name: Name, binary: bool = True) -> None:
        """Writes the file whole or not at all. A `.mdl` stays a `.mdl`."""
        with self._lock:
            self._store()
            call("nnet_write", self._handle, encode_file(name), int(binary))

    def _store(self) -> None:
        for name, array in self._parameters.items():
            call("nnet_set_parameter", self._handle, encode(name), Views([array]))
