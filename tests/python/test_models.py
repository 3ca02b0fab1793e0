import gc
from pathlib import Path

import nnetkit
import numpy as np
import pytest
from helpers import (
    IVECTORS,
    LSTM,
    TDNN,
    XVECTOR,
    assert_near,
    make_model,
    noise,
    save,
    tool_outputs,
)
from nnetkit._library import as_floats


def test_compute_equals_the_tool_for_one_utterance_and_for_a_batch():
    path, utterances = make_model(TDNN), [noise(n) for n in (50, 1, 7)]
    model = nnetkit.Model(
        Path(path), frame_subsampling_factor=3, acoustic_scale=0.5, apply_exp=True, num_threads=1
    )
    want = tool_outputs(
        "nnet-compute",
        path,
        utterances,
        "--frame-subsampling-factor=3",
        "--acoustic-scale=0.5",
        "--apply-exp",
    )
    for utterance, batched, wanted in zip(utterances, model.compute(utterances), want, strict=True):
        assert_near(batched, wanted)
        assert_near(model.compute(utterance), wanted)
    assert model.compute([]) == []
    assert model.compute(noise(0)).shape == (0, 5)
    assert (model.input_dim, model.ivector_dim, model.output_dim) == (6, 0, 5)
    assert (model.left_context, model.right_context) == (5, 4)


def test_a_model_comes_from_bytes_too():
    data = Path(make_model(TDNN)).read_bytes()
    want = nnetkit.Model("final.raw").compute(noise(9))
    for source in data, bytearray(data), memoryview(data):
        assert_near(nnetkit.Model(source).compute(noise(9)), want)
    with pytest.raises(nnetkit.Error, match="cut short"):
        nnetkit.Model(data[:100])


def test_int8_is_close_to_float():
    path = make_model(["relu-layer name=a dim=128", "relu-layer name=b dim=128"])
    exact, rough = (nnetkit.Model(path, precision=p).compute(noise(50)) for p in ("fp32", "int8"))
    assert np.linalg.norm(rough - exact) < 0.05 * np.linalg.norm(exact)


def test_arrays_of_any_type_and_layout_go_in():
    model = nnetkit.Model(make_model(TDNN))
    x = noise(20).astype(np.float16).astype(np.float32)
    want = model.compute(x)
    unaligned = np.frombuffer(b"-" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    wide = np.hstack([x, x])
    forms = [x.astype(t) for t in (np.float16, np.float64, ">f4")]
    forms += [
        np.asfortranarray(x),
        x[::-1].copy()[::-1],
        wide[:, 6:],
        np.repeat(x, 2, 1)[:, ::2],
        unaligned,
        x.tolist(),
    ]
    for form in forms:
        assert_near(model.compute(form), want)
    assert_near(model.compute(np.broadcast_to(x[0], (4, 6))), model.compute(np.tile(x[0], (4, 1))))
    for form in x, wide[:, 6:], x[::2]:
        assert as_floats(form, "", 2) is form


def test_a_result_outlives_its_model_and_can_be_changed():
    model = nnetkit.Model(make_model(TDNN))
    stream, rows = model.stream(), model.compute(noise(9))[2:]
    want = rows.copy()
    del model
    gc.collect()
    stream.accept(noise(90))
    rows += 1
    assert_near(rows, want + 1)


def test_ivectors_are_for_an_utterance_or_for_each_period():
    path, x, ivectors = make_model(IVECTORS), noise(70), noise(7, 2)
    save("whole.ark", {0: ivectors[0]})
    save("online.ark", {0: ivectors})
    (whole,) = tool_outputs("nnet-compute", path, [x], "--ivectors=ark:whole.ark")
    assert_near(nnetkit.Model(path).compute(x, ivectors=ivectors[0]), whole)
    (online,) = tool_outputs(
        "nnet-compute", path, [x], "--online-ivectors=ark:online.ark", "--online-ivector-period=10"
    )
    assert_near(
        nnetkit.Model(path, online_ivector_period=10).compute([x], ivectors=[ivectors])[0], online
    )
    with pytest.raises(nnetkit.Error, match="i-vector"):
        nnetkit.Model(path).compute(x)


def test_embed_equals_the_tool():
    path, utterances = make_model(XVECTOR), [noise(260), noise(70)]
    model = nnetkit.Model(path, output_node="embed.affine")
    want = tool_outputs(
        "nnet-xvector-compute",
        path,
        utterances,
        "--output-node=embed.affine",
        "--chunk-size=100",
        "--min-chunk-size=50",
    )
    assert_near(model.embed(utterances[0], chunk_size=100, min_chunk_size=50), want[0])
    assert_near(model.embed(utterances, chunk_size=100, min_chunk_size=50)[1], want[1])


@pytest.mark.parametrize("layers", [TDNN, LSTM])
def test_streams_that_advance_together_equal_whole_utterances(layers):
    model = nnetkit.Model(make_model(layers), frame_subsampling_factor=3, frames_per_chunk=999)
    random = np.random.default_rng(0)
    utterances = [noise(n) for n in (80, 1, 33, 61)]
    waiting = {model.stream(): u for u in utterances}
    outputs = {stream: [] for stream in waiting}
    while waiting:
        streams = [s for s in waiting if random.random() < 0.7]
        pieces = []
        for stream in streams:
            piece, waiting[stream] = np.split(waiting[stream], [random.integers(12)])
            pieces.append(piece)
        for stream, rows in zip(streams, model.accept(streams, pieces), strict=True):
            outputs[stream].append(rows)
        done = [s for s in streams if len(waiting[s]) == 0]
        for stream, rows in zip(done, model.finish(done), strict=True):
            outputs[stream].append(rows)
            del waiting[stream]
    for parts, utterance in zip(outputs.values(), utterances):
        assert_near(np.concatenate(parts), model.compute(utterance))


def test_one_streams_bad_input_harms_no_other():
    model, x = nnetkit.Model(make_model(TDNN)), noise(30)
    good, bad = model.stream(), model.stream()
    for streams, pieces in [
        ([good, bad], [x, noise(3, 4)]),
        ([good, good], [x, x]),
        ([good, None], [x, x]),
    ]:
        with pytest.raises(nnetkit.Error, match="stream 1"):
            model.accept(streams, pieces)
    first, _ = model.accept([good, bad], [x, np.full((30, 6), np.nan)])
    assert_near(np.concatenate([first, good.finish()]), model.compute(x))
    with pytest.raises(nnetkit.Error, match="finished|ended"):
        good.accept(x)


def test_a_streams_ivector_can_change():
    model, x, (old, new) = nnetkit.Model(make_model(IVECTORS)), noise(20), noise(2, 2)
    stream = model.stream(old)
    assert_near(stream.accept(x[:10]), model.compute(x, old)[:10])
    stream.set_ivector(new)
    assert_near(stream.accept(x[10:]), model.compute(x, new)[10:])


def test_faults_raise_error_with_the_tools_message():
    model = nnetkit.Model(make_model(TDNN))
    faults = {
        "absent.raw": lambda: nnetkit.Model("absent.raw"),
        "did you mean 'num_threads'": lambda: nnetkit.Model("final.raw", num_thread=1),
        'no node named "tdnn9"': lambda: nnetkit.Model("final.raw", output_node="tdnn9"),
        "cannot open cat final.raw": lambda: nnetkit.Model(Path("cat final.raw |")),
        "null character": lambda: nnetkit.Model("final.raw\0"),
        "4.* 6": lambda: model.compute(noise(3, 4)),
        "2-D.*shape \\(6,\\)": lambda: model.compute(np.zeros(6)),
        "complex": lambda: model.compute(noise(3) * 1j),
        "1 pieces for 0 streams": lambda: model.accept([], [noise(1)]),
    }
    for message, fault in faults.items():
        with pytest.raises(nnetkit.Error, match=message):
            fault()
