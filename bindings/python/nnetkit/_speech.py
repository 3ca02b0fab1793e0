"""From audio to words, with a model's folder."""

from __future__ import annotations

import ctypes
import json
import threading
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_float
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ._audio import Audio, Samples, at_int16_scale, for_each_block
from ._library import (
    Array,
    Error,
    Flag,
    Handle,
    Name,
    as_flags,
    call,
    call_for_arrays,
    encode,
    for_another_process,
    pointer_and_size,
)


@dataclass(frozen=True)
class Word:
    """A word or a phone. Times are in seconds, and the confidence runs from 0 to 1."""

    text: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class AlignedWord(Word):
    """`typed` is the word as the transcript has it, with its capitals and punctuation."""

    typed: str
    phones: tuple[Word, ...]


@dataclass(frozen=True)
class Sentence:
    words: tuple[Word, ...]

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Alternative(Sentence):
    """`score` is a log-likelihood, up to a constant that an utterance's alternatives share."""

    score: float


@dataclass(frozen=True)
class Utterance(Sentence):
    """What was heard from one pause to the next."""

    start: float
    end: float
    alternatives: tuple[Alternative, ...]


@dataclass(frozen=True)
class Recognition(Sentence):
    """All that was heard in a recording."""

    utterances: tuple[Utterance, ...]


def _words(entries: list[dict[str, Any]], name: str = "word") -> tuple[Word, ...]:
    return tuple(Word(e[name], e["start"], e["end"], e["confidence"]) for e in entries)


def _call_for_json(function: str, *arguments: object) -> Any:
    text = c_char_p()
    call(function, *arguments, ctypes.byref(text))
    return json.loads(text.value or b"")


class SpeechModel:
    """One of Vosk's or Kaldi's model folders. Threads may share it, and it pickles as its arguments.

    The keywords are the flags of `nnet-recognize` that concern the model, such as `beam`,
    `precision`, `num_threads` and `extra_words`.

    Audio is a file's name, a file's bytes, or samples of one channel: int16, floats from -1 to 1,
    or the bytes of int16. Samples are at the `sample_rate` that is given, or else at the model's.
    """

    def __init__(self, folder: Name, **flags: Flag) -> None:
        self._handle = Handle("speech_model", "read", encode(folder), as_flags(flags))
        rate = c_float()
        call("speech_model_rate", self._handle, ctypes.byref(rate))
        self.sample_rate = rate.value
        self._arguments = for_another_process(folder, flags)

    def __reduce__(self) -> tuple[Callable[..., SpeechModel], tuple[object]]:
        folder, flags = self._arguments
        return partial(SpeechModel, **flags), (folder,)

    def recognize(
        self,
        audio: Audio,
        sample_rate: float | None = None,
        *,
        grammar: Sequence[str] | None = None,
        strict_grammar: bool = False,
        alternatives: int = 0,
    ) -> Recognition:
        """Returns the words of a whole recording. The keywords are those of `Recognizer`."""
        recognizer: Recognizer | None = None
        utterances: list[Utterance] = []

        def use(samples: Array, rate: float) -> None:
            nonlocal recognizer
            recognizer = recognizer or Recognizer(
                self,
                rate,
                grammar=grammar,
                strict_grammar=strict_grammar,
                alternatives=alternatives,
            )
            utterances.extend(recognizer._advance("accept", *pointer_and_size(samples)))

        for_each_block(audio, sample_rate, self.sample_rate, use)
        assert recognizer is not None
        utterances += recognizer.finish()
        return Recognition(tuple(word for u in utterances for word in u.words), tuple(utterances))

    def align(self, audio: Audio, text: str, sample_rate: float | None = None) -> list[AlignedWord]:
        """Returns the times and scores of the words of `text`, and of their phones."""
        aligner: Handle | None = None

        def use(samples: Array, rate: float) -> None:
            nonlocal aligner
            aligner = aligner or Handle("aligner", "new", self._handle, encode(text), c_float(rate))
            call("aligner_accept", aligner, *pointer_and_size(samples))

        for_each_block(audio, sample_rate, self.sample_rate, use)
        return [
            AlignedWord(
                w["word"],
                w["start"],
                w["end"],
                w["confidence"],
                w["typed"],
                _words(w["phones"], "phone"),
            )
            for w in _call_for_json("aligner_finish", aligner)["words"]
        ]

    def network_input(
        self, audio: Audio, sample_rate: float | None = None, ivector_period: int = 10
    ) -> tuple[Array, Array | None]:
        """Returns the features and the online i-vectors that `Model.compute` takes for a recording.

        Give that model the same `online_ivector_period`. A network without i-vectors gets None.
        """
        blocks: list[tuple[Array, float]] = []
        for_each_block(
            audio, sample_rate, self.sample_rate, lambda s, r: blocks.append((s.copy(), r))
        )
        samples = np.concatenate([block for block, _ in blocks])
        features, ivectors = call_for_arrays(
            2,
            "speech_model_input",
            self._handle,
            *pointer_and_size(samples),
            c_float(blocks[0][1]),
            ivector_period,
        )
        return features, ivectors if ivectors.shape[1] > 0 else None


class Recognizer:
    """One caller's live audio. Its words do not depend on how that is cut into pieces.

    `grammar` is phrases that take the place of the language model. With `strict_grammar` only whole
    phrases are heard, and other speech gives "[unk]". `alternatives` is how many of the best
    sentences each utterance lists.
    """

    def __init__(
        self,
        model: SpeechModel,
        sample_rate: float | None = None,
        *,
        grammar: Sequence[str] | None = None,
        strict_grammar: bool = False,
        alternatives: int = 0,
    ) -> None:
        if isinstance(grammar, str):
            raise Error("a grammar is a list of phrases, not one string")
        phrases = (
            None if grammar is None else (c_char_p * (len(grammar) + 1))(*map(encode, grammar))
        )
        rate = c_float(model.sample_rate if sample_rate is None else sample_rate)
        flags = as_flags({"strict_grammar": strict_grammar, "alternatives": alternatives})
        self._handle = Handle("recognizer", "new", model._handle, rate, phrases, flags)
        self._lock = threading.RLock()
        self._odd_byte = b""

    def accept(self, samples: Samples) -> list[Utterance]:
        """Takes any number of samples, and returns the utterances that have ended in them."""
        with self._lock:
            if isinstance(samples, (bytes, bytearray, memoryview)):
                data = self._odd_byte + bytes(samples)
                whole = len(data) // 2 * 2
                samples, self._odd_byte = data[:whole], data[whole:]
            return self._advance("accept", *pointer_and_size(at_int16_scale(samples)))

    def partial(self) -> Sentence:
        """Returns the best words of the utterance so far, which may yet change."""
        return Sentence(tuple(word for u in self._advance("partial") for word in u.words))

    def finish(self) -> list[Utterance]:
        """Ends the audio, and returns the utterances that remain. Other audio may follow."""
        self._odd_byte = b""
        return self._advance("finish")

    def _advance(self, function: str, *arguments: object) -> list[Utterance]:
        with self._lock:
            found = _call_for_json(f"recognizer_{function}", self._handle, *arguments)
        return [
            Utterance(
                _words(u["words"]),
                u["start"],
                u["end"],
                tuple(
                    Alternative(_words(a["words"]), a["score"]) for a in u.get("alternatives", ())
                ),
            )
            for u in found["utterances"]
        ]
