"""Adapting a model's folder to transcribed speech."""

from __future__ import annotations

from ctypes import c_int32
from dataclasses import dataclass

from ._library import Flag, Name, as_flags, call, encode


@dataclass(frozen=True)
class FineTuning:
    """The sentences that were held out of training, and their errors in characters."""

    sentences: int
    characters: int
    errors_before: int
    errors_after: int


def fine_tune(folder: Name, data: Name, new_folder: Name, **flags: Flag) -> FineTuning:
    """Writes `new_folder`: the model in `folder`, adapted to the speech in the folder `data`.

    The keywords are the flags of `nnet-fine-tune`. If the errors would rise, this raises `Error`
    and writes nothing.
    """
    counts = (c_int32 * 4)()
    call("fine_tune", encode(folder), encode(data), encode(new_folder), as_flags(flags), counts)
    return FineTuning(*counts)
