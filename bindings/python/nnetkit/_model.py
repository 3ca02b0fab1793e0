"""Models that are ready to run, and their streams."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from ctypes import c_int32, c_size_t
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    call_for_array,
    call_for_arrays,
    encode_file,
    for_another_process,
    pointer_and_size,
    view_of,
)

_PIECE = struct.Struct("PPiiqi0q")  # An nnetkit_piece.


def _is_batch(features: object) -> bool:
    """A list of lists of numbers is one matrix."""
    if not isinstance(features, (list, tuple)):
        return False
    return (
        len(features) == 0
        or not isinstance(features[0], (list, tuple))
        or np.ndim(features[0][:1]) > 1
    )


def _views(matrices: Sequence[ArrayLike], what: str, *ranks: int) -> Views:
    return Views([as_floats(matrix, f"{what} {i}", *ranks) for i, matrix in enumerate(matrices)])


class Model:
    """A model that is ready to run. It never changes, so threads and forked workers may share it.

    `source` is a raw network or a `.mdl`: its file, or its bytes. The keywords are the flags of
    `nnet-compute`, such as `frame_subsampling_factor`, `output_node`, `precision` and `num_threads`.

    Attributes:
        input_dim, output_dim: The columns of the features and of the outputs.
        ivector_dim: 0 if the model takes no i-vector.
        left_context, right_context: The frames before and after an output that it depends on.
    """

    input_dim: int
    ivector_dim: int
    output_dim: int
    left_context: int
    right_context: int

    def __init__(self, source: Name | bytes | bytearray | memoryview, **flags: Flag) -> None:
        if isinstance(source, (bytes, bytearray, memoryview)):
            data = bytes(source)
            self._handle = Handle("model", "from_bytes", data, c_size_t(len(data)), as_flags(flags))
        else:
            self._handle = Handle("model", "read", encode_file(source), as_flags(flags))
        self._arguments = for_another_process(source, flags)
        shape = (c_int32 * 5)()
        call("model_shape", self._handle, shape)
        self.input_dim, self.ivector_dim, self.output_dim = shape[:3]
        self.left_context, self.right_context = shape[3:]

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[object]]:
        source, flags = self._arguments
        if source is None:
            raise Error("a model that was not read from a file cannot be pickled")
        return partial(Model, **flags), (source,)

    @overload
    def compute(self, features: NDArray[Any], ivectors: ArrayLike | None = None) -> Array: ...
    @overload
    def compute(
        self, features: Sequence[ArrayLike], ivectors: Sequence[ArrayLike] | None = None
    ) -> list[Array]: ...
    def compute(self, features: Any, ivectors: Any = None) -> Array | list[Array]:
        """Returns what `nnet-compute` does: an array for an array, or a list for a list, as one batch.

        An utterance's `ivectors` are one vector or, with `online_ivector_period`, a row for each period.
        """
        if not _is_batch(features):
            return self.compute(
                [as_floats(features, "the features", 2)], None if ivectors is None else [ivectors]
            )[0]
        count = len(features)
        if ivectors is not None and len(ivectors) != count:
            raise Error(
                f"there are i-vectors for {len(ivectors)} utterances, and features for {count}"
            )
        ivector_views = (
            None if ivectors is None else _views(ivectors, "the i-vectors of utterance", 1, 2)
        )
        views = _views(features, "utterance", 2)
        return call_for_arrays(
            count, "model_compute", self._handle, c_size_t(count), views, ivector_views
        )

    @overload
    def embed(self, features: NDArray[Any], **flags: Flag) -> Array: ...
    @overload
    def embed(self, features: Sequence[ArrayLike], **flags: Flag) -> list[Array]: ...
    def embed(self, features: Any, **flags: Flag) -> Array | list[Array]:
        """Returns what `nnet-xvector-compute` does: a vector for an array, or a list for a list.

        The keywords are `chunk_size`, `min_chunk_size` and `pad_input`.
        """
        if not _is_batch(features):
            return self.embed([as_floats(features, "the features", 2)], **flags)[0]
        count, views = c_size_t(len(features)), _views(features, "utterance", 2)
        return list(call_for_array("model_embed", self._handle, count, views, as_flags(flags)))

    def stream(self, ivector: ArrayLike | None = None) -> Stream:
        """Starts an utterance whose frames will come in pieces."""
        return Stream(self, ivector)

    def accept(self, streams: Sequence[Stream], pieces: Sequence[ArrayLike]) -> list[Array]:
        """`Stream.accept` for many streams, as one minibatch. Pieces may have any lengths.

        If a piece is refused, the error names its place, and no stream has changed.
        """
        return self._advance(streams, pieces, ends=False)

    def finish(self, streams: Sequence[Stream]) -> list[Array]:
        """`Stream.finish` for many streams, as one minibatch."""
        return self._advance(
            streams, [np.empty((0, self.input_dim), np.float32)] * len(streams), ends=True
        )

    def _advance(
        self, streams: Sequence[Stream], pieces: Sequence[ArrayLike], ends: bool
    ) -> list[Array]:
        # These two keep everything alive during the call, whatever other threads do to the lists.
        streams = tuple(streams)
        arrays = [as_floats(piece, f"stream {i}", 2) for i, piece in enumerate(pieces)]
        if len(arrays) != len(streams):
            raise Error(f"there are {len(arrays)} pieces for {len(streams)} streams")
        packed: list[bytes] = []
        for stream, array in zip(streams, arrays):
            if not isinstance(stream, Stream) or stream._model is not self:
                raise Error(f"stream {len(packed)} is not a stream of this model")
            packed.append(_PIECE.pack(stream._handle.address, *view_of(array), ends))
        return call_for_arrays(
            len(packed), "streams_accept", c_size_t(len(packed)), b"".join(packed)
        )


class Stream:
    """One utterance, computed as its frames arrive. Its outputs, end to end, are the whole one's."""

    def __init__(self, model: Model, ivector: ArrayLike | None = None) -> None:
        vector = as_floats([] if ivector is None else ivector, "the i-vector", 1)
        self._model = model
        self._handle = Handle("stream", "new", model._handle, *pointer_and_size(vector))

    def accept(self, frames: ArrayLike) -> Array:
        """Takes any number of frames, and returns the outputs whose context is now complete."""
        return self._model.accept([self], [frames])[0]

    def finish(self) -> Array:
        """Ends the utterance, and returns the outputs that remain."""
        return self._model.finish([self])[0]

    def set_ivector(self, ivector: ArrayLike) -> None:
        """Replaces the i-vector, for the frames that come from now on."""
        call(
            "stream_set_ivector",
            self._handle,
            *pointer_and_size(as_floats(ivector, "the i-vector", 1)),
        )
