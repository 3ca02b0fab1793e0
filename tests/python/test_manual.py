"""Runs the programs of docs/python.md as they stand there."""

import re
import shutil
from pathlib import Path

import nnetkit
import pytest
from helpers import SOURCE, TDNN, XVECTOR, make_model, noise, python, speech, write_wav
from test_speech import wav_bytes


def program(heading):
    manual = (SOURCE / "docs/python.md").read_text()
    return re.search(f"## {heading}\n.*?```python\n(.*?)```", manual, re.DOTALL)[1]


@pytest.fixture(autouse=True)
def recipe_files(in_empty_folder):
    Path("conf").mkdir()
    Path("conf/mfcc.conf").write_text("--dither=0\n")
    Path("conf/vad.conf").write_text("--vad-energy-threshold=5.5\n")


def test_a_recording_is_recognised_and_scored():
    shutil.copytree(SOURCE / "tests/speech/toy", "model")
    Path("talk.wav").write_bytes(wav_bytes(".UA.AE.", 16000))
    names = {}
    exec(program("Recognise and score a recording"), names)  # noqa: S102
    assert names["word"].text == "read"
    assert len(names["scores"]) == -(-len(names["feats"]) // 3)


def test_two_speakers_are_compared():
    make_model([layer.replace("embed", "tdnn6") for layer in XVECTOR], dim=13)
    for name, samples in {
        "low": speech(2, 100),
        "low again": speech(3, 100),
        "high": speech(2, 900),
    }.items():
        write_wav(name, samples)
    same, other = (
        float(python(program("Compare two speakers"), "low", b)) for b in ("low again", "high")
    )
    assert 1 >= same > other


def test_live_audio_is_scored():
    model = nnetkit.Model(make_model(TDNN, dim=13, name="final.mdl"), frame_subsampling_factor=3)
    want = model.compute(nnetkit.features(speech(), type="mfcc", dither=0)).argmax(axis=1)
    printed = python(program("Score live audio"), input=speech().tobytes())
    assert [int(word) for word in printed.split()] == list(want)


def test_weights_move_to_pytorch_and_back():
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    make_model(
        [
            "relu-batchnorm-layer name=tdnn1 dim=16 input=Append(-2,-1,0,1,2)",
            "relu-batchnorm-layer name=tdnn2 dim=16 input=Append(-3,0,3)",
        ],
        dim=40,
    )
    exec(program("Move a TDNN to PyTorch and back"), {})  # noqa: S102
    before, after = (
        nnetkit.Model(name).compute(noise(20, 40)) for name in ("final.raw", "tuned.raw")
    )
    assert (after[:, 0] > before[:, 0]).any()
    assert torch.get_num_threads() == threads
