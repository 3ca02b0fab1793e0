"""Each test runs in an empty folder, with the tools on PATH and the package on PYTHONPATH."""

import os

import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_runtest_logreport(report):
    """Adds to the totals of tests/run.sh."""
    if "TALLY" in os.environ and (report.when == "call" or not report.passed):
        reason = report.longrepr[2].removeprefix("Skipped:") if report.skipped else ""
        with open(os.environ["TALLY"], "a") as tally:
            print(report.outcome + reason, file=tally)
