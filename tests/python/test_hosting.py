"""The package as a guest: among threads, forks and other libraries."""

import inspect
import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nnetkit
import pytest
from helpers import TDNN, assert_near, make_model, noise, python, tool


def test_threads_share_a_model():
    model, utterances = (
        nnetkit.Model(make_model(TDNN), num_threads=2),
        [noise(n) for n in range(1, 900, 20)],
    )
    with ThreadPoolExecutor(4) as pool:
        for got, utterance in zip(pool.map(model.compute, utterances), utterances):
            assert_near(got, model.compute(utterance))


def test_the_interpreters_lock_is_released():
    # The model can only be read while another thread runs, to write it.
    make_model(TDNN)
    os.mkfifo("pipe")
    python("""
import nnetkit, pathlib, threading
data = pathlib.Path("final.raw").read_bytes()
threading.Timer(0.1, pathlib.Path("pipe").write_bytes, [data]).start()
nnetkit.Model("pipe")
""")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_uses_its_parents_model_and_spares_its_writer():
    model, x = nnetkit.Model(make_model(TDNN), num_threads=2), noise(9000)
    want = model.compute(x)

    def work():
        assert_near(model.compute(x), want)
        writer.close()

    with nnetkit.TableWriter("ark:a.ark") as writer:
        writer["a"] = noise(1)
        worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        worker.start()
        worker.join(60)
    assert worker.exitcode == 0
    assert [key for key, _ in nnetkit.read_table("ark:a.ark")] == ["a"]
    with pytest.raises(nnetkit.Error, match="cannot be pickled"):
        pickle.dumps(model.stream())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_can_stream_whatever_other_threads_did_at_the_fork():
    model, done = nnetkit.Model(make_model(TDNN), num_threads=1), threading.Event()

    def serve():
        streams = [model.stream() for _ in range(200)]
        while not done.is_set():
            model.accept(streams, [noise(1)] * len(streams))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(serve)
        try:
            for _ in range(50):
                worker = multiprocessing.get_context("fork").Process(
                    target=lambda: model.stream().accept(noise(9)), daemon=True
                )
                worker.start()
                worker.join(60)
                assert worker.exitcode == 0
        finally:
            done.set()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "call",
    [
        "model.compute([numpy.ones((1, 6)), numpy.zeros((20_000_000, 6), 'f')])",
        "list(nnetkit.read_table(f'ark:/dev/fd/{os.pipe()[0]}'))",
    ],
)
def test_a_signal_stops_a_long_call_and_the_model_still_works(call, threads):
    # Left alone, either call would outlast the helper's limit.
    make_model([f"relu-layer name=l{i} dim=1500 input=Append(-1,0,1)" for i in range(3)])
    printed = python(f"""
import nnetkit, numpy, os, signal
model = nnetkit.Model("final.raw", num_threads={threads})
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    {call}
except KeyboardInterrupt:
    print(model.compute(numpy.ones((2, 6))).shape)
""")
    assert printed == "(2, 5)\n"


def test_python_exits_cleanly_while_daemon_threads_compute():
    make_model(TDNN)
    for _ in range(10):
        python("""
import nnetkit, numpy, threading
model, x, busy = nnetkit.Model("final.raw", num_threads=4), numpy.ones((50000, 6), "f"), threading.Event()
def work():
    while True:
        model.compute([x] * 4)
        busy.set()
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
busy.wait()
""")


@pytest.mark.parametrize("name", ["a.ark ", " a.ark", "12:30", "true |", "|true", "-", "%41 "])
def test_a_path_is_only_ever_that_file(name):
    with nnetkit.TableWriter(Path(name)) as writer:
        writer["a"] = noise(2)
    assert os.listdir() == [name]
    assert [key for key, _ in nnetkit.read_table(Path(name))] == ["a"]


def test_a_model_takes_a_gpu_index():
    nnetkit.Model(make_model(TDNN), use_gpu="optional", gpu_index=0)
    with pytest.raises(nnetkit.Error, match="gpu_index"):
        nnetkit.Model("final.raw", gpu_index=-2)


def test_the_hosts_openblas_keeps_its_threads_and_ours_starts_none():
    make_model(TDNN)
    printed = python("""
import ctypes, os, numpy
blas = ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL)
blas.openblas_set_num_threads(3)
before = len(os.listdir("/proc/self/task"))
import nnetkit
nnetkit.Model("final.raw", num_threads=1).compute(numpy.ones((3, 6)))
print(blas.openblas_get_num_threads(), len(os.listdir("/proc/self/task")) - before)
""")
    assert printed.split() == ["3", "0"]


def test_the_package_brings_the_command_and_kaldis_names():
    command = sys.executable, "-m", "nnetkit"
    assert tool(*command, "--version").decode() == f"nnetkit {nnetkit.__version__}\n"
    folder = Path(os.fsdecode(tool(*command, "kaldi-path").strip()))
    assert b"left-context: 5" in tool(folder / "nnet3-info", make_model(TDNN))


def test_all_that_is_public_has_a_docstring_and_type_hints():
    assert (Path(nnetkit.__file__).parent / "py.typed").exists()
    for thing in (getattr(nnetkit, name) for name in nnetkit.__all__):
        assert thing.__doc__
        for name, method in inspect.getmembers(thing, inspect.isfunction):
            assert name.startswith("_") or (method.__doc__ and "return" in method.__annotations__)
