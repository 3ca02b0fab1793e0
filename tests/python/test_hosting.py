"""The package as a guest: among threads, forks and other libraries."""

import inspect
import multiprocessing
import os
import pickle
import sys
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
        pickle.dumps(model)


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
