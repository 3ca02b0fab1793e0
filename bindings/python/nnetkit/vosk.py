"""Stands in for Vosk's package: `from nnetkit import vosk`. It downloads nothing.

Its names are Vosk's. A failure's cause goes to standard error, as there.
"""

from __future__ import annotations

import ctypes
import enum
import json
import os
import re
import weakref
from ctypes import c_char_p, c_float, c_void_p
from pathlib import Path
from typing import Any, BinaryIO

from ._library import Error, Name

_library = ctypes.CDLL(str(Path(__file__).parent / "libexec/nnetkit-vosk/libvosk.so"))

MODEL_DIRS = [os.getenv("VOSK_MODEL_PATH"), Path("/usr/share/vosk"), Path("~/.cache/vosk")]


def _function(name: str, result: type) -> Any:
    function = getattr(_library, "vosk_" + name)
    function.restype = result
    return function


class _Handle:
    """A pointer from vosk_KIND_new, which is freed with this object."""

    def _make(self, what: str, kind: str, *arguments: object, suffix: str = "") -> None:
        self._as_parameter_ = c_void_p(_function(f"{kind}_new{suffix}", c_void_p)(*arguments))
        if not self._as_parameter_:
            raise Error(f"Failed to create {what}")
        free = getattr(_library, f"vosk_{kind}_free")
        # At exit, another thread may still be using it.
        weakref.finalize(self, free, self._as_parameter_).atexit = False


def _installed_models() -> list[Path]:
    folders = [Path(os.path.expanduser(folder)) for folder in MODEL_DIRS if folder]
    return [model for folder in folders for model in sorted(folder.glob("*")) if model.is_dir()]


class Model(_Handle):
    """A folder; or by its name or language, one that is in MODEL_DIRS."""

    def __init__(
        self, model_path: Name | None = None, model_name: str | None = None, lang: str | None = None
    ) -> None:
        self._path = os.path.abspath(
            self.get_model_path(model_name, lang) if model_path is None else model_path
        )
        self._make("a model", "model", os.fsencode(self._path))

    def __reduce__(self) -> tuple[type[Model], tuple[str]]:
        return Model, (self._path,)

    def get_model_path(self, model_name: str | None, lang: str | None) -> str:
        for model in _installed_models():
            if model.name == model_name or (
                model_name is None
                and re.match(f"vosk-model(-small)?-{re.escape(str(lang))}", model.name)
            ):
                return str(model)
        places = ", ".join(str(folder) for folder in MODEL_DIRS if folder)
        raise Error(
            f"there is no model for {model_name or lang} in {places}, and nnetkit downloads none"
        )

    def vosk_model_find_word(self, word: str) -> int:
        return int(_library.vosk_model_find_word(self, word.encode()))


class SpkModel(_Handle):
    def __init__(self, model_path: Name) -> None:
        self._make("a speaker model", "spk_model", os.fsencode(model_path))


class EndpointerMode(enum.Enum):
    DEFAULT = 0
    SHORT = 1
    LONG = 2
    VERY_LONG = 3


def _srt_time(seconds: float) -> str:
    ms = round(1000 * seconds)
    return f"{ms // 3600000:02}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"


class KaldiRecognizer(_Handle):
    """`extra` is a SpkModel, or a grammar: a JSON array of phrases."""

    def __init__(
        self, model: Model, sample_rate: float, extra: SpkModel | str | None = None
    ) -> None:
        if not isinstance(model, Model) or not isinstance(extra, (SpkModel, str, type(None))):
            raise TypeError("Unknown arguments")
        arguments = ("a recognizer", "recognizer", model, c_float(sample_rate))
        if extra is None:
            self._make(*arguments)
        elif isinstance(extra, str):
            self._make(*arguments, extra.encode(), suffix="_grm")
        else:
            self._make(*arguments, extra, suffix="_spk")

    def SetMaxAlternatives(self, max_alternatives: int) -> None:
        _library.vosk_recognizer_set_max_alternatives(self, int(max_alternatives))

    def SetWords(self, enable_words: bool) -> None:
        _library.vosk_recognizer_set_words(self, bool(enable_words))

    def SetPartialWords(self, enable_partial_words: bool) -> None:
        _library.vosk_recognizer_set_partial_words(self, bool(enable_partial_words))

    def SetNLSML(self, enable_nlsml: bool) -> None:
        _library.vosk_recognizer_set_nlsml(self, bool(enable_nlsml))

    def SetEndpointerMode(self, mode: EndpointerMode) -> None:
        _library.vosk_recognizer_set_endpointer_mode(self, EndpointerMode(mode).value)

    def SetEndpointerDelays(self, t_start_max: float, t_end: float, t_max: float) -> None:
        _library.vosk_recognizer_set_endpointer_delays(
            self, *map(c_float, (t_start_max, t_end, t_max))
        )

    def SetSpkModel(self, spk_model: SpkModel) -> None:
        if not isinstance(spk_model, SpkModel):
            raise TypeError("Unknown arguments")
        _library.vosk_recognizer_set_spk_model(self, spk_model)

    def SetGrammar(self, grammar: str) -> None:
        _library.vosk_recognizer_set_grm(self, grammar.encode())

    def AcceptWaveform(self, data: bytes) -> int:
        data = memoryview(data).tobytes()
        status = int(_library.vosk_recognizer_accept_waveform(self, data, len(data)))
        if status < 0:
            raise Error("Failed to process waveform")
        return status

    def _text(self, name: str) -> str:
        return str(_function("recognizer_" + name, c_char_p)(self).decode())

    def Result(self) -> str:
        return self._text("result")

    def PartialResult(self) -> str:
        return self._text("partial_result")

    def FinalResult(self) -> str:
        return self._text("final_result")

    def Reset(self) -> None:
        _library.vosk_recognizer_reset(self)

    def SrtResult(self, stream: BinaryIO, words_per_line: int = 7) -> str:
        """Subtitles for all of `stream`. It needs SetWords(True)."""
        pieces = iter(lambda: stream.read(4000), b"")
        results = [self.Result() for piece in pieces if self.AcceptWaveform(piece)]
        utterances = [
            json.loads(result).get("result", []) for result in [*results, self.FinalResult()]
        ]
        cues = [
            u[at : at + words_per_line]
            for u in utterances
            for at in range(0, len(u), words_per_line)
        ]
        return "".join(
            f"{number}\n{_srt_time(cue[0]['start'])} --> {_srt_time(cue[-1]['end'])}\n"
            f"{' '.join(word['word'] for word in cue)}\n\n"
            for number, cue in enumerate(cues, 1)
        )


class BatchModel(_Handle):
    def __init__(self, model_path: Name = "model", *_: object) -> None:
        self._make("a model", "batch_model", os.fsencode(model_path))


class BatchRecognizer(_Handle):
    def __init__(self, model: BatchModel, sample_rate: float) -> None:
        self._make("a recognizer", "batch_recognizer", None, c_float(sample_rate))


class Processor(_Handle):
    def __init__(self, tagger: Name, verbalizer: Name) -> None:
        self._make("processor", "text_processor", os.fsencode(tagger), os.fsencode(verbalizer))


def SetLogLevel(level: int) -> None:
    _library.vosk_set_log_level(int(level))


def GpuInit() -> None:
    _library.vosk_gpu_init()


def GpuThreadInit() -> None:
    _library.vosk_gpu_thread_init()


def list_models() -> None:
    """Prints the names of the models in MODEL_DIRS."""
    for model in _installed_models():
        print(model.name)


def list_languages() -> None:
    """Prints the languages of the models in MODEL_DIRS."""
    names = (
        re.match(r"vosk-model(?:-small)?-([a-z]+(?:-[a-z]{2}\b)?)", m.name)
        for m in _installed_models()
    )
    for language in sorted({name[1] for name in names if name}):
        print(language)
