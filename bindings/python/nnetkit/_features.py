"""Filterbanks and MFCCs."""

from __future__ import annotations

import threading

from ._audio import Samples, at_int16_scale
from ._library import Array, Flag, Handle, as_flags, call_for_array, pointer_and_size


def features(samples: Samples, **flags: Flag) -> Array:
    """Returns a row of features for each frame, as `nnet-make-feats` does with these flags.

    `samples` are int16, or floats from -1 to 1, at `audio_rate` or else at `sample_frequency`.
    `config` may be a list of files.
    """
    return call_for_array("features", *pointer_and_size(at_int16_scale(samples)), as_flags(flags))


class FeatureStream:
    """Computes `features` as the samples arrive. It refuses `vad` and `cmvn="utterance"`."""

    def __init__(self, **flags: Flag) -> None:
        self._handle = Handle("feature_stream", "new", as_flags(flags))
        self._lock = threading.Lock()

    def accept(self, samples: Samples) -> Array:
        """Takes any number of samples, and returns the frames that are now complete."""
        return self._advance("feature_stream_accept", *pointer_and_size(at_int16_scale(samples)))

    def finish(self) -> Array:
        """Ends the signal, and returns the frames that remain."""
        return self._advance("feature_stream_finish")

    def _advance(self, function: str, *arguments: object) -> Array:
        with self._lock:
            return call_for_array(function, self._handle, *arguments)
