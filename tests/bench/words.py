"""Measures strict grammars, extra words and alignment, on one thread, in CPU seconds.

Usage: PYTHONPATH=BUILD/python python3 words.py BUILD MODEL SENTENCES [ROW...]
SENTENCES is a folder with `wav.scp` and `text`, of 16-bit recordings at 16 kHz.

  strict[=MARGIN]  every second sentence is a phrase of the grammar, and the rest are other speech
  extra            the start and the search, without and with 1000 extra words
  align            the sentences as one recording, repeated for about 6 minutes and about an hour
"""

import os
import random
import sys
import tempfile
import wave
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, Popen

from nnetkit import vosk

RATE = 16000


def table(text: str) -> dict[str, str]:
    return {line.partition(" ")[0]: line.partition(" ")[2] for line in text.splitlines()}


def split(word: str, model: vosk.Model) -> list[str]:
    """Into the model's words, the longest first. Empty if that fails."""
    for end in range(len(word), 0, -1):
        if model.vosk_model_find_word(word[:end]) > 0:
            rest = split(word[end:], model)
            if rest or end == len(word):
                return [word[:end], *rest]
    return []


@dataclass
class Run:
    output: str
    seconds: float
    megabytes: float


class Bench:
    def __init__(self, build: Path, model: Path, sentences: Path, scratch: Path) -> None:
        self.build, self.model, self.scratch = build, model, scratch
        self.scp = f"scp:{sentences}/wav.scp"
        self.recordings = table((sentences / "wav.scp").read_text())
        # The transcripts in the model's own words, without those that it cannot spell.
        model_words = vosk.Model(str(model))
        self.words: dict[str, list[str]] = {}
        for key, text in table((sentences / "text").read_text()).items():
            parts = [split(word, model_words) for word in text.split()]
            if all(parts):
                self.words[key] = [part for word in parts for part in word]

    def run(self, tool: str, flags: list[str], *inputs: str | Path) -> Run:
        command = [f"{self.build}/bin/nnet-{tool}", "--num-threads=1", *flags, self.model, *inputs]
        with (self.scratch / "output").open("w+") as output:
            process = Popen([*map(str, command)], stdout=output, stderr=DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, f"{command} failed"
            output.seek(0)
            return Run(output.read(), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def write(self, name: str, lines: list[str]) -> Path:
        (self.scratch / name).write_text("".join(line + "\n" for line in lines))
        return self.scratch / name

    def write_wav(self, samples: bytes) -> Path:
        with wave.open(str(self.scratch / "audio.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(samples)
        return self.scratch / "audio.wav"

    def strict(self, margin: str) -> None:
        phrases = {key: " ".join(words) for key, words in list(self.words.items())[::2]}
        flags = ["--strict-grammar", f"--grammar={self.write('grammar', [*phrases.values()])}"]
        flags += [f"--strict-margin={margin}"] if margin else []
        heard = table(self.run("recognize", flags, self.scp).output)
        others = [
            key for key, words in self.words.items() if " ".join(words) not in phrases.values()
        ]
        rejected = sum(phrase not in heard[key] for key, phrase in phrases.items())
        accepted = sum(bool(set(heard[key].split()) - {"[unk]"}) for key in others)
        print(f"strict {margin}: {rejected} of {len(phrases)} phrases were missed; ", end="")
        print(f"{accepted} of {len(others)} other sentences were taken for one")

    def extra(self) -> None:
        known = sorted({word for words in self.words.values() for word in words})
        choose = random.Random(0).sample
        words = self.write("extra", [f"new{n} = {' '.join(choose(known, 2))}" for n in range(1000)])
        for name, flags in ("without", []), ("with", [f"--extra-words={words}"]):
            start = self.run("recognize", flags, self.write_wav(bytes(2 * RATE))).seconds
            rest = self.run("recognize", flags, self.scp).seconds - start
            print(f"{name} extra words: {start:.2f} s to start, {rest:.2f} s to recognise")

    def align(self) -> None:
        samples = b""
        for key in self.words:
            with wave.open(self.recordings[key]) as file:
                samples += file.readframes(file.getnframes())
        lines, minutes = (
            [" ".join(words) for words in self.words.values()],
            len(samples) / RATE / 120,
        )
        for copies in max(round(6 / minutes), 1), round(60 / minutes):
            audio, text = self.write_wav(samples * copies), self.write("text", lines * copies)
            run = self.run("align", [], audio, text)
            print(
                f"align: {copies * minutes:.0f} minutes, {len(run.output.splitlines())} words, ",
                end="",
            )
            print(f"{run.seconds:.1f} s, {run.megabytes:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), Path(folder))
        for row in sys.argv[4:] or ["strict", "extra", "align"]:
            name, _, margin = row.partition("=")
            bench.strict(margin) if name == "strict" else getattr(bench, name)()
