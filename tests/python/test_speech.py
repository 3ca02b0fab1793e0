"""The recogniser, the aligner and the stand-in for Vosk's package, on the toy model."""

import ctypes
import io
import json
import multiprocessing
import pickle
import shutil
import wave
from pathlib import Path
from xml.etree import ElementTree

import nnetkit
import numpy as np
import pytest
from helpers import SOURCE, XVECTOR, make_model, python
from nnetkit import vosk

TOY = SOURCE / "tests/speech/toy"
HERTZ = {".": 0, "A": 400, "E": 800, "I": 1400, "O": 2200, "U": 3200}
TWO_UTTERANCES = "..UA.AE.........IU.OU.."


def tones(sounds, rate=8000):
    time = np.arange(round(0.12 * rate)) / rate
    return np.concatenate([3000 * np.sin(2 * np.pi * HERTZ[s] * time) for s in sounds]).astype(
        np.int16
    )


def wav_bytes(sounds, rate):
    with wave.open(file := io.BytesIO(), "wb") as audio:
        audio.setparams((1, 2, rate, 0, "NONE", ""))
        audio.writeframes(tones(sounds, rate).tobytes())
    return file.getvalue()


def test_every_form_of_audio_gives_the_same_words():
    model, samples = nnetkit.SpeechModel(TOY), tones(TWO_UTTERANCES, 16000)
    Path("a.wav").write_bytes(wav_bytes(TWO_UTTERANCES, 16000))
    result = model.recognize("a.wav")
    assert [u.text for u in result.utterances] == ["go read", "<b&w> blue"]
    assert (result.words[1].start, result.words[1].end) == pytest.approx((0.6, 0.84), abs=0.031)
    for audio in samples, samples / 32768, samples[:, None], samples.tobytes():
        assert model.recognize(audio, 16000) == result
    assert model.recognize(Path("a.wav").read_bytes()) == result
    with pytest.raises(nnetkit.Error, match="the file is at 16000"):
        model.recognize("a.wav", 8000)
    with pytest.raises(nnetkit.Error, match=r"\(N, 1\)"):
        model.recognize(np.stack([samples, samples], axis=1))


def test_live_bytes_may_be_cut_anywhere():
    model, data = nnetkit.SpeechModel(TOY), tones(TWO_UTTERANCES).tobytes()
    live = nnetkit.Recognizer(model, alternatives=2)
    heard = [u for at in range(0, len(data), 777) for u in live.accept(data[at : at + 777])]
    assert live.partial().text == "<b&w> blue"
    assert (*heard, *live.finish()) == model.recognize(data, alternatives=2).utterances
    assert [a.text for a in heard[0].alternatives] == ["go read", "go red"]


def test_grammars_extra_words_and_alignment():
    Path("words").write_text("teal = green blue\n")
    model = nnetkit.SpeechModel(TOY, extra_words="words")
    assert model.recognize(tones(".EIOOU."), grammar=["teal", "go"]).text == "teal"
    assert (
        model.recognize(tones(".IAU."), grammar=["teal", "go"], strict_grammar=True).text == "[unk]"
    )
    go, teal = model.align(tones(".UA.EIO.OU."), "Go, teal!")
    assert (go.typed, [phone.text for phone in go.phones]) == ("Go,", ["U", "A"])
    assert (teal.start, teal.end) == pytest.approx((0.48, 1.2), abs=0.031)


def test_a_model_is_pickled_for_a_spawned_worker():
    Path("words").write_text("teal = /U I E/\n")
    model = nnetkit.SpeechModel(TOY, extra_words="words", extra_word_probability=0.1)
    assert len(pickle.dumps(model)) < 1000
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(model.recognize, (tones(".UIE."),)).text == "teal"


def test_the_network_input_gives_scores():
    features, ivectors = nnetkit.SpeechModel(TOY).network_input(tones("..EE"))
    scores = nnetkit.Model(TOY / "am/final.mdl", online_ivector_period=10).compute(
        features, ivectors
    )
    assert (ivectors.shape, scores[5].argmax(), scores[-5].argmax()) == ((5, 2), 0, 2)


def test_a_mistaken_keyword_is_named_as_it_was_typed():
    with pytest.raises(
        nnetkit.Error, match="unknown keyword 'max_activ'; did you mean 'max_active'"
    ):
        nnetkit.SpeechModel(TOY, max_activ=3)
    with pytest.raises(nnetkit.Error, match="^max_active: must be at least 1"):
        nnetkit.SpeechModel(TOY, max_active=0)


def test_features_take_the_rate_of_the_audio():
    flags = {"sample_frequency": 8000, "dither": 0}
    native = nnetkit.features(tones("E"), **flags)
    resampled = nnetkit.features(tones("E", 48000), audio_rate=48000, **flags)
    assert resampled.max(axis=1) == pytest.approx(native.max(axis=1), abs=0.05)
    with pytest.raises(nnetkit.Error, match="allow_downsample needs"):
        nnetkit.features(tones("E", 48000), allow_downsample=True, **flags)
    with pytest.raises(nnetkit.Error, match="is false"):
        nnetkit.FeatureStream(audio_rate=48000, allow_downsample=False, **flags)


def test_the_readme_recognises_a_file():
    shutil.copytree(TOY, "vosk-model-small-en-us")
    Path("talk.mp3").write_bytes(wav_bytes(".UA.AE.", 44100))
    program = (SOURCE / "README.md").read_text().split("```python\n")[1].split("```")[0]
    assert python(program).split()[:2] == ["go", "read"]


def vosk_results(recognizer, data, piece=1600):
    pieces = (data[at : at + piece] for at in range(0, len(data), piece))
    return [recognizer.Result() for p in pieces if recognizer.AcceptWaveform(p)] + [
        recognizer.FinalResult()
    ]


def test_vosk_results_have_vosks_layout():
    recognizer = vosk.KaldiRecognizer(vosk.Model(str(TOY)), 8000)
    assert recognizer.PartialResult() == '{"text": ""}'
    assert vosk_results(recognizer, tones(".OU.").tobytes()) == ['{\n  "text" : "blue"\n}']
    recognizer.SetWords(True)
    assert vosk_results(recognizer, tones(".EIO.").tobytes()) == [
        (
            '{\n  "result" : [{\n      "conf" : 1.000000,\n      "end" : 0.960000,\n      "start" : 0.600000,\n'
            '      "word" : "green"\n    }],\n  "text" : "green"\n}'
        )
    ]
    recognizer.SetMaxAlternatives(2)
    recognizer.SetNLSML(True)
    xml = ElementTree.fromstring(vosk_results(recognizer, tones(".IU.AE.").tobytes())[0])
    assert [node.text for node in xml.iter("instance")] == ["<b&w> red", "<b&w> read"]


def test_vosk_loses_no_word_to_a_large_piece_or_an_ignored_endpoint():
    model, data = vosk.Model(str(TOY)), tones(TWO_UTTERANCES).tobytes()
    for piece in 333, 15360, 36000, len(data):
        results = vosk_results(vosk.KaldiRecognizer(model, 8000), data, piece)
        assert " ".join(json.loads(r)["text"] for r in results).split() == [
            "go",
            "read",
            "<b&w>",
            "blue",
        ]


def test_vosk_endpoints_follow_the_mode_and_the_delays():
    def count(change):
        recognizer = vosk.KaldiRecognizer(vosk.Model(str(TOY)), 8000)
        change(recognizer)
        return len(vosk_results(recognizer, tones(TWO_UTTERANCES).tobytes()))

    assert count(lambda r: r.SetEndpointerMode(vosk.EndpointerMode.SHORT)) == 2
    assert count(lambda r: r.SetEndpointerMode(vosk.EndpointerMode.VERY_LONG)) == 1
    assert count(lambda r: r.SetEndpointerDelays(5, 3, 20)) == 1


def test_vosk_speaker_vectors_are_of_the_speech_alone():
    Path("spk").mkdir()
    make_model(
        [layer.replace("embed", "tdnn6") for layer in XVECTOR], dim=13, name="spk/final.ext.raw"
    )
    network = nnetkit.Model("spk/final.ext.raw")
    Path("spk/mfcc.conf").write_text("--sample-frequency=8000\n--dither=0\n")
    Path("spk/mean.vec").write_text("[ " + "0.5 " * network.output_dim + "]")
    Path("spk/transform.mat").write_text(
        "[\n" + "\n".join(" ".join(map(str, row)) for row in np.eye(network.output_dim)[:3]) + " ]"
    )
    recognizer = vosk.KaldiRecognizer(vosk.Model(str(TOY)), 8000, vosk.SpkModel("spk"))
    samples = tones("..EIOIAU..")
    (result,) = map(json.loads, vosk_results(recognizer, samples.tobytes()))
    speech = nnetkit.features(samples, type="mfcc", config="spk/mfcc.conf")[24:96]
    wanted = (network.embed(speech - speech.mean(axis=0), min_chunk_size=50) - 0.5)[:3]
    assert result["spk_frames"] == 72
    assert result["spk"] == pytest.approx(wanted / np.sqrt(np.mean(wanted**2)), abs=1e-3)


def test_vosk_faults_are_reported_and_end_nothing(capfd, monkeypatch):
    for make in lambda: vosk.Model("nowhere"), vosk.BatchModel, lambda: vosk.Processor("a", "b"):
        with pytest.raises(nnetkit.Error, match="Failed to create"):
            make()
    monkeypatch.setattr(vosk, "MODEL_DIRS", [TOY.parent])
    with pytest.raises(nnetkit.Error, match="downloads none"):
        vosk.Model(lang="en-us")
    model = vosk.Model(model_name="toy")
    with pytest.raises(nnetkit.Error, match="recognizer"):
        vosk.KaldiRecognizer(model, 0)
    assert vosk._library.vosk_recognizer_accept_waveform(None, None, 2) == -1
    recognizer = vosk.KaldiRecognizer(model, 8000, "not json")
    assert (
        vosk._library.vosk_recognizer_accept_waveform_f(recognizer, (ctypes.c_float * 1)(np.nan), 1)
        == -1
    )
    assert "blue" in vosk_results(recognizer, tones(".OU.").tobytes())[0]
    assert "a grammar is a JSON array" in capfd.readouterr().err


def test_fine_tuning_learns_a_voice_and_keeps_an_existing_folder(monkeypatch):
    monkeypatch.setitem(HERTZ, "O", 1800)
    Path("data").mkdir()
    sentences = {"OU.AE": "blue red", "EIO.UA": "green go", "IAU.OU": "stop blue", "EIO": "green"}
    for key, sounds in enumerate(sentences):
        Path(f"data/{key}.wav").write_bytes(wav_bytes(f".{sounds}.", 16000))
    Path("data/text").write_text("".join(f"{k} {s}\n" for k, s in enumerate(sentences.values())))
    result = nnetkit.fine_tune(TOY, "data", Path("tuned"), learning_rate=0.06, minibatch_size=1)
    assert (result.sentences, result.characters, result.errors_after) == (1, 8, 0)
    assert result.errors_before > 0
    assert nnetkit.SpeechModel("tuned").recognize(tones(".OU.EIO.")).text == "blue green"
    with pytest.raises(nnetkit.Error, match="exists already"):
        nnetkit.fine_tune(TOY, "data", "tuned")
