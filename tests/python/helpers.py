"""Small models and data, and the tools to compare with."""

import subprocess
import sys
import wave
from pathlib import Path

import nnetkit
import numpy as np

SOURCE = Path(__file__).parents[2]
OUTPUT = "output-layer name=output dim=5 param-stddev=0.3"
TDNN = [
    "relu-batchnorm-layer name=tdnn1 dim=16 input=Append(-2,0,1)",
    "tdnnf-layer name=tdnnf2 dim=16 bottleneck-dim=4 time-stride=3",
]
LSTM = ["fast-lstmp-layer name=lstm cell-dim=16 delay=-3"]
IVECTORS = [
    "input name=ivector dim=2",
    "relu-layer name=tdnn1 dim=16 input=Append(input@-1, input, ReplaceIndex(ivector, t, 0))",
]
XVECTOR = [
    *TDNN,
    "stats-layer name=stats config=mean+stddev(0:1:1:10000)",
    "relu-layer name=embed dim=8",
]


def tool(*words, **keywords):
    return subprocess.run(
        [str(word) for word in words], check=True, capture_output=True, **keywords
    ).stdout


def python(program, *arguments, **keywords):
    return tool(sys.executable, "-c", program, *arguments, timeout=120, **keywords).decode()


def noise(rows, cols=6, seed=0):
    return np.random.default_rng([rows, seed]).standard_normal((rows, cols), np.float32)


def save(path, table):
    with nnetkit.TableWriter(f"ark:{path}") as writer:
        for key, value in table.items():
            writer[str(key)] = value


def make_model(layers, dim=6, name="final.raw"):
    tool(
        "nnet-init",
        "-",
        name,
        input="\n".join([f"input name=input dim={dim}", *layers, OUTPUT]).encode(),
    )
    if any("batchnorm" in layer for layer in layers):
        save("stats.ark", {"a": noise(300, dim) * 2 + 1, "b": noise(200, dim)})
        tool("nnet-update-stats", name, "ark:stats.ark", name)
    return name


def tool_outputs(name, model, utterances, *flags):
    save("in.ark", dict(enumerate(utterances)))
    tool(name, *flags, model, "ark:in.ark", "ark:out.ark")
    return [value for _, value in nnetkit.read_table("ark:out.ark")]


def speech(seconds=1.0, pitch=200, rate=16000):
    """A buzz with pauses, as int16."""
    t = np.arange(int(seconds * rate)) / rate
    buzz = 8000 * (t * pitch % 1 - 0.5) * (t % 0.5 < 0.35)
    return (buzz + 3 * noise(len(t), 1)[:, 0]).astype(np.int16)


def write_wav(path, samples, rate=16000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def assert_near(got, want, tolerance=1e-4):
    assert got.dtype == np.float32 and got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
