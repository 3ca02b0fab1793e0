#!/usr/bin/env python3
"""Time PyTorch on what `make bench` times, by the same method."""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DIM = 1536
FRAMES = 1050
FEATURES = 40


def seconds(device: str, work: Callable[[], object]) -> float:
    """Return the median time of one call, once caches and pools are warm."""

    def each(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    each(1)
    calls = math.ceil(0.01 / each(1))
    return statistics.median(each(calls) for _ in range(7))


@dataclass
class Operator:
    """One row. `matrices` is the least that it must read and write."""

    name: str
    matrices: float
    function: Callable[..., Tensor]
    inputs: list[Tensor]

    def step(self, *, compiled: bool) -> Callable[[], object]:
        """Return the work to time."""
        torch.compiler.reset()
        function = torch.compile(self.function) if compiled else self.function
        if not self.name.endswith("backward"):
            return lambda: function(*self.inputs)
        leaves = [x.detach().requires_grad_() for x in self.inputs]
        gradient = torch.randn_like(self.function(*self.inputs))
        return lambda: torch.autograd.grad(function(*leaves), leaves, gradient)


def operators(device: str, rows: int) -> Iterator[Operator]:
    """Yield the rows of operators.cc."""
    x = torch.randn(rows, DIM, device=device)
    image = x.view(-1, 64, 32, 32)
    parts = [64, 192] * (rows // 256)
    lengths = torch.tensor(parts, device=device)
    ids = torch.randint(rows, (rows,), device=device)

    def batch_norm(x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        return F.batch_norm(x, None, None, scale, bias, training=True, eps=1e-3)

    def mean_over_time(x: Tensor) -> Tensor:
        return torch.segment_reduce(x, "mean", lengths=lengths, unsafe=True)

    def pad(x: Tensor) -> Tensor:
        return nn.utils.rnn.pad_sequence(list(torch.split(x, parts)), batch_first=True)

    rms_norm = partial(F.rms_norm, normalized_shape=[DIM])
    yield Operator("batch-norm forward", 3, batch_norm, [x])
    yield Operator("batch-norm forward+backward", 8, batch_norm, [x])
    yield Operator("normalize forward", 2, rms_norm, [x])
    yield Operator("normalize forward+backward", 5, rms_norm, [x])
    for order, layout in (("NCHW", torch.contiguous_format), ("NHWC", torch.channels_last)):
        inputs = [image.contiguous(memory_format=layout), *torch.randn(2, 64, device=device)]
        yield Operator(f"spatial-bn {order} forward+backward", 8, batch_norm, inputs)
    yield Operator("reduce mean over time", 1, mean_over_time, [x])
    yield Operator("reduce l2 over rows' axis", 1, partial(torch.linalg.vector_norm, dim=1), [x])
    yield Operator("gather table", 2, partial(F.embedding, ids), [x])
    yield Operator("gather table forward+backward", 4, partial(F.embedding, ids), [x])
    yield Operator("lengths-pad", 2.5, pad, [x])


def time_operators(device: str, rows: int) -> None:
    """Print a table of operators."""
    print(f"\noperators on {rows} x {DIM}")
    source, target = torch.zeros(2, rows, DIM, device=device)
    for operator in operators(device, rows):
        copy = seconds(device, lambda: target.copy_(source))
        figures = []
        for compiled in (False, True) if device == "cuda" else (False,):
            taken = seconds(device, operator.step(compiled=compiled))
            share = operator.matrices / 2 * copy / taken
            form = "compiled" if compiled else "eager"
            figures.append(f"{form} {taken * 1e3:9.3f} ms {share:4.0%} of copy")
        print(f"  {operator.name:36}", "; ".join(figures), flush=True)


def relu_bn(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> nn.Module:
    """Return a TDNN layer."""
    conv = nn.Conv1d(inputs, outputs, kernel, dilation=dilation)
    return nn.Sequential(conv, nn.ReLU(), nn.BatchNorm1d(outputs, affine=False))


class Factored(nn.Module):
    """A TDNN-F layer, which skips the frames that subsampling makes needless."""

    def __init__(self, dim: int, bottleneck: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.trim, self.stride = kernel - 1, stride
        self.body = nn.Sequential(
            nn.Conv1d(dim, bottleneck, kernel, bias=False),
            nn.Conv1d(bottleneck, dim, kernel, stride=stride),
            nn.ReLU(),
            nn.BatchNorm1d(dim, affine=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Add the bypass to the body."""
        bypass = x[:, :, self.trim : x.shape[2] - self.trim : self.stride]
        return torch.add(self.body(x), bypass, alpha=0.66)


class StatisticsPooling(nn.Module):
    """Each channel's mean and deviation over time."""

    def forward(self, x: Tensor) -> Tensor:
        """Pool the last axis."""
        return torch.cat([x.mean(2), x.std(2, correction=0)], 1)


def tdnnf(dim: int, bottleneck: int, slow_layers: int, small: int, pdfs: int) -> nn.Module:
    """Return an acoustic model that subsamples by 3."""
    shapes = [(2, 1), (2, 1), (2, 3), (1, 1)] + [(2, 1)] * slow_layers
    return nn.Sequential(
        relu_bn(FEATURES, dim, 3),
        *[Factored(dim, bottleneck, *shape) for shape in shapes],
        nn.Conv1d(dim, small, 1, bias=False),
        relu_bn(small, dim),
        nn.Conv1d(dim, small, 1, bias=False),
        nn.BatchNorm1d(small, affine=False),
        nn.Conv1d(small, pdfs, 1),
    )


def xvector() -> nn.Module:
    """Return a speaker embedding extractor."""
    return nn.Sequential(
        relu_bn(FEATURES, 512, 5),
        relu_bn(512, 512, 3, 2),
        relu_bn(512, 512, 3, 3),
        relu_bn(512, 512),
        relu_bn(512, 1500),
        StatisticsPooling(),
        nn.Linear(3000, 512),
    )


def networks() -> Iterator[tuple[str, nn.Module, int]]:
    """Yield each network's name, module and frames of context."""
    yield "tdnnf-small", tdnnf(768, 96, 8, 192, 2016), 56
    yield "tdnnf-large", tdnnf(1536, 160, 12, 256, 6024), 80
    yield "xvector", xvector(), 0


def time_networks(device: str, batch: int, precision: str) -> None:
    """Print a table of forward passes."""
    print(f"\nnetworks on {batch} x {FRAMES} frames, {precision}")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    kind = torch.bfloat16 if precision == "bf16" else torch.float32
    for name, network, context in networks():
        x = torch.randn(batch, FEATURES, FRAMES + context, dtype=kind, device=device)
        with torch.no_grad():
            taken = seconds(device, partial(network.eval().to(device, kind), x))
        print(f"  {name:36} {batch * FRAMES / taken:12.0f} frames/s", flush=True)


def train(network: nn.Module, optimizer: torch.optim.Optimizer, x: Tensor) -> None:
    """Take one step."""
    optimizer.zero_grad()
    torch.autograd.backward(network(x).square().sum() / 2)
    optimizer.step()


def time_training(device: str, batch: int, frames: int) -> None:
    """Print a table of training steps: the loss sum(output^2) / 2, and SGD with momentum."""
    print(f"\ntraining steps on {batch} x {frames} frames, fp32")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    for name, network, context in networks():
        x = torch.randn(batch, FEATURES, frames + context, device=device)
        optimizer = torch.optim.SGD(network.to(device).parameters(), lr=1e-12, momentum=0.9)
        taken = seconds(device, partial(train, network, optimizer, x))
        print(f"  {name:36} {batch * frames / taken:12.0f} frames/s", flush=True)


def main() -> None:
    """Run the tables that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--num-threads", type=int, default=1)
    parser.add_argument("--only", choices=["operators", "networks", "training"])
    args = parser.parse_args()
    gpu = args.device == "cuda"
    torch.set_num_threads(args.num_threads)
    torch.backends.cudnn.benchmark = True
    print("PyTorch", torch.__version__, "on", torch.cuda.get_device_name() if gpu else "the CPU")
    if args.only in {None, "operators"}:
        for rows in (131072, 8192) if gpu else (16384,):
            time_operators(args.device, rows)
    if args.only in {None, "networks"}:
        for precision in ("fp32", "tf32", "bf16") if gpu else ("fp32",):
            time_networks(args.device, 128 if gpu else 1, precision)
    if args.only in {None, "training"}:
        time_training(args.device, 128 if gpu else 16, 150)


if __name__ == "__main__":
    main()
