"""Times and scores the recogniser beside Vosk, on one thread, in CPU seconds.

Usage: PYTHON versus-vosk.py BUILD MODEL TALKS SENTENCES [ROW...], where PYTHON has vosk.
TALKS and SENTENCES are folders with `wav.scp` and `text`, of 16-bit recordings at 16 kHz.

  files    the talks, as a whole process
  live     the talks in pieces of 0.2 s, with a partial result after each; loading is not counted
  calls    the sentences likewise, with a new recogniser for each
  grammar  the same, under a grammar of twenty of them
  start    loading the model, and recognising one second
  memory   the growth of the peak resident size, with a caller for each talk at once
  BEAM,N   `files`, with that beam and max-active
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import wave
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PIECE = 6400  # Bytes
Heard = dict[str, list[dict[str, Any]]]


def table(path: Path) -> dict[str, str]:
    return {
        line.partition(" ")[0]: line.partition(" ")[2] for line in path.read_text().splitlines()
    }


def matches(wanted: str, got: str) -> tuple[int, list[bool]]:
    """The edit distance, and whether each character of `got` is right."""
    costs = [list(range(len(got) + 1))]
    for i, letter in enumerate(wanted, 1):
        above, row = costs[-1], [i]
        for j, other in enumerate(got):
            row.append(min(above[j] + (letter != other), above[j + 1] + 1, row[j] + 1))
        costs.append(row)
    right, i, j = [False] * len(got), len(wanted), len(got)
    while i and j:
        if costs[i][j] == costs[i - 1][j - 1] + (wanted[i - 1] != got[j - 1]):
            i, j = i - 1, j - 1
            right[j] = wanted[i] == got[j]
        elif costs[i][j] == costs[i - 1][j] + 1:
            i -= 1
        else:
            j -= 1
    return costs[-1][-1], right


def score(texts: dict[str, str], heard: Heard) -> str:
    """Character errors without spaces, and the area under the confidences' ROC curve."""
    errors = total = 0
    confidences: dict[bool, list[float]] = {True: [], False: []}
    for key, text in texts.items():
        wanted, words = "".join(text.split()), heard.get(key, [])
        distance, right = matches(wanted, "".join(word["word"] for word in words))
        errors, total = errors + distance, total + len(wanted)
        for word in words:
            confidences[all(right[: len(word["word"])])].append(word["conf"])
            right = right[len(word["word"]) :]
    pairs = [
        (good > bad) + (good == bad) / 2 for good in confidences[True] for bad in confidences[False]
    ]
    return f"{100 * errors / total:.1f}% errors, confidence {sum(pairs) / max(len(pairs), 1):.3f}"


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) / 1024


def hear(recognizer: Any, audio: bytes) -> list[dict[str, Any]]:
    recognizer.SetWords(True)
    results = []
    for at in range(0, len(audio), PIECE):
        ended = recognizer.AcceptWaveform(audio[at : at + PIECE])
        results.append(recognizer.Result() if ended else recognizer.PartialResult())
    return [
        w
        for result in [*results, recognizer.FinalResult()]
        for w in json.loads(result).get("result", [])
    ]


def work(row: str, folder: str, data: Path) -> None:
    """One row, through whichever `vosk` package is first on the path."""
    import vosk

    vosk.SetLogLevel(-1)
    audio = {}
    for key, path in table(data / "wav.scp").items():
        with wave.open(path) as file:
            audio[key] = file.readframes(file.getnframes())
    resident, start = megabytes("VmRSS"), time.process_time()
    model, heard = vosk.Model(folder), {}
    if row == "start":
        hear(vosk.KaldiRecognizer(model, 16000), next(iter(audio.values()))[:32000])
    elif row == "memory":
        callers = [(vosk.KaldiRecognizer(model, 16000), samples) for samples in audio.values()]
        for at in range(0, 100 * PIECE, PIECE):
            for caller, samples in callers:
                if caller.AcceptWaveform(samples[at : at + PIECE]):
                    caller.Result()
    else:
        texts = table(data / "text").values() if row == "grammar" else []
        known = [text for text in texts if min(map(model.vosk_model_find_word, text.split())) > 0]
        grammar = [json.dumps(known[:20], ensure_ascii=False)] if known else []
        start = start if row == "files" else time.process_time()
        heard = {
            key: hear(vosk.KaldiRecognizer(model, 16000, *grammar), a) for key, a in audio.items()
        }
    cost = megabytes("VmHWM") - resident if row == "memory" else time.process_time() - start
    json.dump([cost, heard], sys.stdout)


def through_package(row: str, model: Path, data: Path, path: str = "") -> Any:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": path}
    command = [sys.executable, __file__, "--work", row, str(model), str(data)]
    return json.loads(subprocess.check_output(command, env=environment))


def through_tool(build: Path, model: Path, data: Path) -> tuple[float, Heard]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [
        f"{build}/bin/nnet-recognize",
        "--num-threads=1",
        "--format=ctm",
        str(model),
        f"scp:{data}/wav.scp",
    ]
    heard: Heard = {}
    for line in subprocess.check_output(command, text=True).splitlines():
        key, *_, word, confidence = line.split()
        heard.setdefault(key, []).append({"word": word, "conf": float(confidence)})
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, heard


def with_beams(model: Path, beams: str, folder: Path) -> Path:
    """A folder of links to the model's files, with a model.conf of its own."""
    shutil.copytree(model.resolve(), folder, copy_function=os.symlink)
    config, (beam, active) = folder / "conf/model.conf", beams.split(",")
    text = config.read_text()
    config.unlink()
    config.write_text(f"{text}\n--beam={beam}\n--max-active={active}\n")
    return folder


def main(build: Path, model: Path, talks: Path, sentences: Path, rows: list[str]) -> None:
    spec = find_spec("vosk")
    assert spec and spec.origin, "this Python has no vosk"
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(Path(spec.origin).parent, f"{scratch}/vosk")
        shutil.copy(build / "libexec/nnetkit-vosk/libvosk.so", f"{scratch}/vosk")
        for row in rows or ["files", "live", "calls", "grammar", "start", "memory"]:
            data = sentences if row in ("calls", "grammar") else talks
            folder, kind = (
                (with_beams(model, row, Path(scratch, row)), "files")
                if "," in row
                else (model, row)
            )
            ours = (
                through_tool(build, folder, data)
                if kind == "files"
                else through_package(kind, folder, data, scratch)
            )
            theirs = through_package(kind, folder, data)
            print(f"{row}: {theirs[0] / ours[0]:.2f} times Vosk")
            for name, (cost, heard) in ("nnetkit", ours), ("Vosk", theirs):
                quality = ", " + score(table(data / "text"), heard) if heard else ""
                print(
                    f"  {name}: {cost:.2f} {'MB' if row == 'memory' else 's'}{quality}", flush=True
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        work(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    elif len(sys.argv) < 5:
        sys.exit(__doc__)
    else:
        main(
            Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]), sys.argv[5:]
        )
