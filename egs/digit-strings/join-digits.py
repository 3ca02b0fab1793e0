#!/usr/bin/env python3
"""Joins recordings of single digits into strings of them.

Usage: join-digits.py CORPUS

Each string has up to six recordings of one speaker and one set, with faint noise between them.
Writes wav/KEY.wav, and the tables wav.scp, text and sets, in the current folder.
"""

import random
import re
import struct
import sys
import wave
from collections import defaultdict
from pathlib import Path

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
USES = 2  # How many strings each recording is in.
RATE = 8000


def read_samples(path: Path) -> bytes:
    try:
        with wave.open(str(path)) as audio:
            if audio.getparams()[:3] != (1, 2, RATE):
                sys.exit(f"{path}: expected one channel of 16 bits at {RATE} Hz")
            samples: bytes = audio.readframes(audio.getnframes())
            if len(samples) < 2 * audio.getnframes():
                sys.exit(f"{path}: it is cut short")
            return samples
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"{path}: cannot be read as a WAV file: {error}")


def write_string(path: Path, recordings: list[Path], rng: random.Random) -> None:
    def gap() -> bytes:
        count = rng.randrange(RATE // 50, RATE // 6)
        return struct.pack(f"<{count}h", *rng.choices(range(-8, 9), k=count))

    samples = gap() + b"".join(read_samples(recording) + gap() for recording in recordings)
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, RATE, 0, "NONE", ""))
        audio.writeframes(samples)


def main(corpus: Path) -> None:
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for path in sorted(corpus.rglob("*.wav")):
        if name := re.fullmatch(r"\d_([A-Za-z0-9-]+)_(\d+)", path.stem):
            index = int(name[2])
            groups[name[1], "test" if index < 5 else "valid" if index < 10 else "train"].append(
                path
            )
    if not groups:
        sys.exit(f"{corpus} holds no file named DIGIT_SPEAKER_INDEX.wav")

    rng = random.Random(0)
    Path("wav").mkdir(exist_ok=True)
    tables: dict[str, list[str]] = defaultdict(list)
    for (speaker, part), recordings in sorted(groups.items()):
        left = rng.sample(recordings * USES, len(recordings) * USES)
        while left:
            string = [left.pop() for _ in range(min(rng.randint(1, 6), len(left)))]
            key = f"{speaker}-{len(tables['text']):05}"
            write_string(Path(f"wav/{key}.wav"), string, rng)
            tables["wav.scp"].append(f"{key} wav/{key}.wav\n")
            tables["text"].append(" ".join([key, *(WORDS[int(p.name[0])] for p in string)]) + "\n")
            tables["sets"].append(f"{key} {part}\n")
    for table, lines in tables.items():
        Path(table).write_text("".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
