#!/usr/bin/env python3
"""Time nnetkit beside Kaldi, PyTorch, ONNX Runtime and OpenVINO, in turns, and print the ratios.

nnetkit and Kaldi run as whole processes, loading included, on one model file and the same features.
The other engines are timed on a warm forward pass alone, which favours them.
Run `make all build/tests/bench` first.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

Work = Callable[[], object]
SUBSAMPLED = "--frame-subsampling-factor=3"
# Each network's tool, its flags, and the further flags that make Kaldi fastest.
NETWORKS = {
    "tdnnf-small": ("compute", [SUBSAMPLED], ["--frames-per-chunk=1500"]),
    "tdnnf-large": ("compute", [SUBSAMPLED], ["--frames-per-chunk=1500"]),
    "xvector": ("xvector-compute", [], []),
    "tdnn-lstm": ("compute", [SUBSAMPLED, "--frames-per-chunk=150", "--extra-left-context=50"], []),
    "cnn-tdnn": ("compute", [SUBSAMPLED], ["--frames-per-chunk=1500"]),
}
# How often nnetkit reads the features for each time that Kaldi does, so that both run about as long.
COPIES = {"fp32": 2, "bf16": 4, "int8": 5}


def run(*command: object, given: bytes = b"") -> bytes:
    """Return a command's output, or exit with its error."""
    environment = dict(os.environ, OPENBLAS_NUM_THREADS="1")
    words = [str(word) for word in command]
    done = subprocess.run(words, input=given, capture_output=True, env=environment, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))
    return done.stdout


def rate(frames: int, work: Work) -> float:
    """Return the frames per second of one call."""
    start = time.perf_counter()
    work()
    return frames / (time.perf_counter() - start)


def warm_rate(frames: int, work: Work) -> float:
    """Return the median rate of nine calls, after one that fills the caches."""
    work()
    return median(rate(frames, work) for _ in range(9))


def quantized(exported: Path, features: object) -> Path:
    """Return the model with a weight scale for each channel, and calibrated activations."""
    from onnxruntime import quantization as q

    batches = iter([{"x": features}])

    class OneBatch(q.CalibrationDataReader):
        def get_next(self) -> object:
            return next(batches, None)

    logging.disable(logging.WARNING)
    target = exported.with_suffix(".int8.onnx")
    q.quantize_static(
        exported, target, OneBatch(), per_channel=True, activation_type=q.QuantType.QUInt8
    )
    return target


def engines(name: str, args: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Work]]:
    """Yield a way to measure the rate of each Python engine that has the network and precision."""
    import onnxruntime
    import openvino
    import pytorch
    import torch

    ports = {port: (network, context) for port, network, context in pytorch.networks()}
    if name not in ports:
        return
    torch.set_num_threads(args.num_threads)
    torch.set_grad_enabled(False)
    network, context = ports[name]
    x = torch.randn(1, pytorch.FEATURES, pytorch.FRAMES + context)
    exported = folder / "network.onnx"
    torch.onnx.export(network.eval(), (x,), exported, input_names=["x"], dynamo=False)
    passes: dict[str, Work] = {}
    if args.precision == "int8":
        exported = quantized(exported, x.numpy())
    else:
        kind = torch.bfloat16 if args.precision == "bf16" else torch.float32
        passes["PyTorch"] = partial(network.to(kind), x.to(kind))
    if args.precision != "bf16":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = args.num_threads
        session = onnxruntime.InferenceSession(exported, options)
        passes["ONNX Runtime"] = partial(session.run, None, {"x": x.numpy()})
    hint = "bf16" if args.precision == "bf16" else "f32"
    settings = {"INFERENCE_NUM_THREADS": args.num_threads, "INFERENCE_PRECISION_HINT": hint}
    request = openvino.Core().compile_model(exported, "CPU", settings).create_infer_request()
    passes["OpenVINO"] = partial(request.infer, [x.numpy()], share_inputs=True, share_outputs=True)
    for engine, forward in passes.items():
        yield engine, partial(warm_rate, pytorch.FRAMES, forward)


def compare(name: str, args: argparse.Namespace, folder: Path) -> str:
    """Return one line: nnetkit's rate, and the median of the rounds' ratios to each peer."""
    tools, model, feats = args.build / "bin", folder / "model", folder / "feats.ark"
    config = run(args.build / "tests/bench", f"--print-config={name}")
    run(tools / "nnet-init", "-", model, given=config)
    run(tools / "nnet-copy-feats", args.features, f"ark,scp:{feats},{folder}/feats.scp")
    run(tools / "nnet-update-stats", "--minibatch-size=8", model, f"ark:{feats}", model)
    lines = (folder / "feats.scp").read_text().splitlines(keepends=True)
    frames = run(tools / "nnet-copy-feats", f"ark:{feats}", "ark,t:-").count(b"\n") - len(lines)

    def process(who: str, copies: int, *command: object) -> Work:
        table = folder / f"{who}.scp"
        table.write_text("".join(f"{n}-{line}" for n in range(copies) for line in lines))
        work = partial(run, *command, "--use-gpu=no", model, f"scp:{table}", "ark:/dev/null")
        return partial(rate, copies * frames, work)

    tool, flags, kaldi_flags = NETWORKS[name]
    ours = [f"--precision={args.precision}", f"--num-threads={args.num_threads}", *flags]
    copies = args.copies * COPIES[args.precision] * args.num_threads
    programs: dict[str, Any] = {"nnetkit": process("ours", copies, tools / f"nnet-{tool}", *ours)}
    if args.kaldi:
        program = args.kaldi / f"nnet3-{tool}"
        programs["Kaldi"] = process("kaldi", args.copies, program, *flags, *kaldi_flags)
    if args.engines:
        programs.update(engines(name, args, folder))
    rounds = [{who: measure() for who, measure in programs.items()} for _ in range(args.rounds)]
    ratios = [
        f"{median(rates['nnetkit'] / rates[who] for rates in rounds):.2f} times {who}"
        for who in list(programs)[1:]
    ]
    return "; ".join([f"{name}: {median(r['nnetkit'] for r in rounds):.0f} frames/s", *ratios])


def main() -> None:
    """Compare the networks that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", help="an rspecifier of about two minutes, with 40 columns")
    parser.add_argument("networks", nargs="*", default=list(NETWORKS)[:3], help=", ".join(NETWORKS))
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--kaldi", type=Path, help="the folder of Kaldi's tools")
    parser.add_argument("--engines", action="store_true", help="PyTorch, ONNX Runtime, OpenVINO")
    parser.add_argument("--precision", choices=COPIES, default="fp32", help="of all but Kaldi")
    parser.add_argument("--num-threads", type=int, default=1, help="of all but Kaldi")
    parser.add_argument("--copies", type=int, default=3, help="of the features, for Kaldi")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()
    if unknown := set(args.networks) - set(NETWORKS):
        parser.error(f"there is no network {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.networks:
            print(compare(name, args, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
