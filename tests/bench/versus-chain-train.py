#!/usr/bin/env python3
"""Times nnet-chain-train beside Kaldi's nnet3-chain-train, on a TDNN-F of 5 million parameters.

Both make one pass, on one thread, over the same made-up examples and denominator. The times are
the processor's, for whole processes.
"""

import argparse
import math
import os
import random
import re
import resource
import subprocess
import tempfile
from pathlib import Path

PDFS, STATES, SUCCESSORS = 2016, 4000, 15
FEATURES, CONTEXT, OUTPUT_FRAMES, FACTOR = 40, 28, 50, 3
Arcs = list[list[int]]


def network() -> str:
    block = "dim=768 bottleneck-dim=96 l2-regularize=0.03 bypass-scale=0.66"
    prefinal = "input=prefinal-l big-dim=768 small-dim=192 l2-regularize=0.03"
    strides = [1, 1, 1, 0] + [3] * 8
    lines = [
        f"input name=input dim={FEATURES}",
        "relu-batchnorm-layer name=tdnn1 dim=768 input=Append(-1,0,1)",
        *(f"tdnnf-layer name=tdnnf{n} {block} time-stride={s}" for n, s in enumerate(strides, 2)),
        "linear-component name=prefinal-l dim=192 orthonormal-constraint=-1",
        f"prefinal-layer name=prefinal-chain {prefinal}",
        f"output-layer name=output dim={PDFS} include-log-softmax=false",
        f"prefinal-layer name=prefinal-xent {prefinal}",
        f"output-layer name=output-xent dim={PDFS} learning-rate-factor=5",
    ]
    return "\n".join(lines)


def arc(source: int, target: int, state: int, *, loop: bool) -> str:
    """An arc of a chain HMM, which enters `state` of the denominator or stays in it."""
    label = 2 * state % PDFS + loop + 1
    return f"{source} {target} {label} {label} {math.log(2 if loop else 2 * SUCCESSORS):.4f}\n"


def denominator(successors: Arcs) -> str:
    return "".join(
        arc(state, state, state, loop=True)
        + "".join(arc(state, to, to, loop=False) for to in successors[state])
        for state in range(STATES)
    )


def example(key: int, successors: Arcs) -> str:
    """An end-to-end example: noise, with 15 phones from a walk through the denominator."""

    def indexes(times: range) -> str:
        return f"<I1V> {len(times)} " + " ".join(f"<I1> 0 {t} 0" for t in times)

    times = range(-CONTEXT, OUTPUT_FRAMES * FACTOR + CONTEXT)
    rows = (" ".join(f"{random.gauss(0, 1):.2f}" for _ in range(FEATURES)) for _ in times)
    graph, state, phones = "", random.randrange(STATES), 15
    for n in range(phones):
        state = random.choice(successors[state])
        graph += arc(n, n + 1, state, loop=False) + arc(n + 1, n + 1, state, loop=True)
    return (
        f"{key} <Nnet3ChainEg> <NumInputs> 1 <NnetIo> input {indexes(times)} [\n"
        + "\n".join(rows)
        + " ]\n</NnetIo> <NumOutputs> 1 <NnetChainSup> output "
        + indexes(range(0, OUTPUT_FRAMES * FACTOR, FACTOR))
        + f" <Supervision> <Weight> 1 <NumSequences> 1 <FramesPerSeq> {OUTPUT_FRAMES}"
        + f" <LabelDim> {PDFS} <End2End> T <Fsts> \n{graph}{phones}\n\n"
        + "</Fsts> </Supervision> <DW2> [ ] </NnetChainSup> </Nnet3ChainEg>\n"
    )


def run(*command: str | Path, text: str = "") -> tuple[float, str]:
    """Returns the command's processor seconds and its log."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr[-1000:]}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stderr


def compare(ours: Path, kaldi: Path, minibatches: int, size: int) -> None:
    successors = [random.sample(range(STATES), SUCCESSORS) for _ in range(STATES)]
    run(kaldi / "fstcompile", "-", "den.fst", text=denominator(successors))
    examples = "".join(example(key, successors) for key in range(minibatches * size))
    merge = kaldi / "nnet3-chain-merge-egs"
    run(merge, f"--minibatch-size={size}", "ark:-", "ark:cegs", text=examples)
    run(ours / "nnet-init", "-", "0.raw", text=network())
    flags = ("--use-gpu=no", "--xent-regularize=0.1", "--leaky-hmm-coefficient=0.1")
    files = ("0.raw", "den.fst", "ark:cegs", "1.raw")
    results = {
        "nnetkit": run(ours / "nnet-chain-train", "--num-threads=1", *flags, *files),
        "Kaldi": run(kaldi / "nnet3-chain-train", *flags, *files),
    }
    for name, (seconds, log) in results.items():
        objective = re.findall(r"Overall average objective function for 'output' is (\S+)", log)[0]
        print(f"{name}: {seconds:.1f} s, objective {objective}")
    print(f"{results['Kaldi'][0] / results['nnetkit'][0]:.2f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path(__file__).parents[2] / "build/bin")
    parser.add_argument("--kaldi", type=Path, required=True, help="the folder of Kaldi's tools")
    parser.add_argument("--minibatches", type=int, default=16)
    parser.add_argument("--minibatch-size", type=int, default=32)
    args = parser.parse_args()
    ours, kaldi = args.bin.resolve(), args.kaldi.resolve()
    random.seed(0)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        compare(ours, kaldi, args.minibatches, args.minibatch_size)


if __name__ == "__main__":
    main()
