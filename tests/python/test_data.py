"""Features, tables and parameters."""

from pathlib import Path

import nnetkit
import numpy as np
import pytest
from helpers import SOURCE, TDNN, assert_near, make_model, noise, speech, tool, write_wav


def test_features_equal_the_tools():
    samples = speech()
    write_wav("a.wav", samples)
    Path("mfcc.conf").write_text("--num-ceps=20\n--allow-downsample=true\n--dither=5\n")
    Path("vad.conf").write_text("--vad-frames-context=2\n")
    tool(
        "nnet-make-feats",
        "--type=mfcc",
        "--config=mfcc.conf",
        "--config=vad.conf",
        "--dither=0",
        "--vad",
        "--cmvn=sliding",
        "scp:-",
        "ark:feats",
        input=b"a a.wav",
    )
    ((_, want),) = nnetkit.read_table("ark:feats")
    assert 50 < len(want) < 90
    for form in samples, samples / 32768, samples.astype(">i2"):
        got = nnetkit.features(
            form,
            type="mfcc",
            config=["mfcc.conf", Path("vad.conf")],
            dither=0,
            vad=True,
            cmvn="sliding",
        )
        np.testing.assert_array_equal(got, want)
    assert nnetkit.features(samples[:0]).shape == (0, 23)


def test_features_come_as_the_samples_arrive():
    samples, stream = speech(), nnetkit.FeatureStream(snip_edges=False)
    parts = [stream.accept(piece) for piece in np.array_split(samples, 77)] + [stream.finish()]
    np.testing.assert_array_equal(
        np.concatenate(parts), nnetkit.features(samples, snip_edges=False)
    )
    with pytest.raises(nnetkit.Error, match="cannot stream"):
        nnetkit.FeatureStream(vad=True)


@pytest.mark.parametrize(
    "samples, message",
    [
        (speech().astype(float), "divide them by 32768"),
        (speech().astype(np.int32), "int16"),
        (np.zeros((999, 2)), "one channel"),
        (np.full(999, np.nan), "sample 0 is"),
    ],
)
def test_samples_that_would_be_misread_are_refused(samples, message):
    with pytest.raises(nnetkit.Error, match=message):
        nnetkit.features(samples)


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_tables_keep_matrices_and_vectors(mode):
    table = {"matrix": noise(3), "row": noise(1), "vector": noise(1)[0], "zoë": noise(0, 0)}
    with nnetkit.TableWriter(f"{mode},scp:a.ark,a.scp") as writer:
        for key, value in table.items():
            writer[key] = value.astype(np.float64)
    for source in "ark:a.ark", "scp:a.scp", Path("a.ark"), Path("a.scp"), "ark:cat a.ark |":
        got = dict(nnetkit.read_table(source))
        assert list(got) == list(table)
        for key, value in table.items():
            assert_near(got[key], value, 0)
    assert [key for key, _ in nnetkit.read_table("scp:a.scp", shard="2/2")] == ["row", "zoë"]


def test_a_writer_compresses_and_loses_nothing_if_it_is_dropped():
    writer = nnetkit.TableWriter(Path("a.ark"), compress=True)
    writer["a"] = noise(50)
    del writer
    assert b"CM " in Path("a.ark").read_bytes()
    assert_near(dict(nnetkit.read_table("ark:a.ark"))["a"], noise(50), 0.05)


def test_tables_name_their_faults():
    with pytest.raises(nnetkit.Error, match="absent"):
        nnetkit.read_table("ark:absent")
    Path("cut").write_text("a [ 1 ]\nb [ 1")
    entries = nnetkit.read_table("ark:cut")
    assert next(entries)[0] == "a"
    with pytest.raises(nnetkit.Error, match="cut.*b"):
        next(entries)
    with (
        pytest.raises(nnetkit.Error, match="No space"),
        nnetkit.TableWriter("ark:/dev/full") as writer,
    ):
        with pytest.raises(nnetkit.Error, match="not a valid key"):
            writer["two words"] = noise(1)
        writer["a"] = noise(1)
    with pytest.raises(nnetkit.Error, match="closed"):
        writer["b"] = noise(1)


def test_parameters_can_be_assigned_and_changed_in_place():
    net = nnetkit.Nnet.read(make_model(TDNN))
    assert net.parameters["tdnn1.affine.linear-params"].shape == (16, 18)
    size = sum(array.size for array in net.parameters.values())
    assert f"num-parameters: {size}\n".encode() in tool("nnet-info", "final.raw")
    net.write("same.raw")
    assert Path("same.raw").read_bytes() == Path("final.raw").read_bytes()

    net.parameters["output.affine.bias"] = np.arange(5.0)
    net.parameters["output.affine.linear-params"][:] = 0
    net.write(Path("new.raw"), binary=False)
    assert_near(
        nnetkit.Model("new.raw", output_node="output.affine").compute(noise(1))[0], np.arange(5)
    )

    with pytest.raises(nnetkit.Error, match="shape"):
        net.parameters["output.affine.bias"] = np.zeros(4)
    with pytest.raises(nnetkit.Error, match='did you mean "output.affine.bias"'):
        net.parameters["output.bias"] = np.zeros(5)
    assert "output.bias" not in net.parameters
    net.parameters["output.affine.bias"][0] = np.inf
    with pytest.raises(nnetkit.Error, match="output.affine"):
        net.write("bad.raw")
    assert not Path("bad.raw").exists()


def test_an_acoustic_model_stays_one():
    tool("bash", "-c", 'source "$0" && acoustic_model', SOURCE / "tests/bin/lib/acoustic.bash")
    nnetkit.Nnet.read("final.mdl").write("new.mdl")
    assert Path("new.mdl").read_bytes() == Path("final.mdl").read_bytes()
