"""Builds the package for pip, with configure and the Makefile.

NNETKIT_CONFIGURE holds further options for configure. NNETKIT_BUILD names a build that is already
configured, to be used in place of a new one.
"""

import os
import shlex
import subprocess
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = os.environ.get("NNETKIT_BUILD", "build/pip")
        if "NNETKIT_BUILD" not in os.environ:
            options = shlex.split(os.environ.get("NNETKIT_CONFIGURE", ""))
            subprocess.run(
                ["./configure", "--batches", f"--build-dir={build}", *options],
                cwd=self.root,
                check=True,
            )
        jobs = len(os.sched_getaffinity(0))
        subprocess.run(["make", f"-j{jobs}", f"BUILD={build}", "python"], cwd=self.root, check=True)

        # The library is loaded through ctypes, so one wheel serves every version of Python.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
        build_data["pure_python"] = False
        build_data["force_include"] = {os.path.join(self.root, build, "python/nnetkit"): "nnetkit"}
