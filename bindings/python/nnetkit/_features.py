"""Filterbanks and MFCCs."""

from __future__ import annotations

import threading

import numpy as np
from numpy.typing import ArrayLike

from ._library import (
    Array,
    Error,
    Flag,
    Handle,
    as_flags,
    as_floats,
    call_for_array,
    pointer_and_size,
)

_INT16_SCALE = 32768
_LOUDEST_FLOAT = 16


def _at_int16_scale(samples: ArrayLike) -> Array:
    floats = as_floats(samples, "the samples of one channel", 1)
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


def features(samples: ArrayLike, **flags: Flag) -> Array:
    """Returns a row of features for each frame, as `nnet-make-feats` does with these flags.

    `samples` are int16, or floats from -1 to 1, at `sample_frequency`. `config` may be a list of files.
    """
    return call_for_array("features", *pointer_and_size(_at_int16_scale(samples)), as_flags(flags))


class FeatureStream:
    """Computes `features` as the samples arrive. It refuses `vad` and `cmvn="utterance"`."""

    def __init__(self, **flags: Flag) -> None:
        self._handle = Handle("feature_stream", "new", as_flags(flags))
        self._lock = threading.Lock()

    def accept(self, samples: ArrayLike) -> Array:
        """Takes any number of samples, and returns the frames that are now complete."""
        return self._advance("feature_stream_accept", *pointer_and_size(_at_int16_scale(samples)))

    def finish(self) -> Array:
        """Ends the signal, and returns the frames that remain."""
        return self._advance("feature_stream_finish")

    def _advance(self, function: str, *arguments: object) -> Array:
        with self._lock:
            return call_for_array(function, self._handle, *arguments)
