"""Compiles the kernels when the package is built. Without a compiler, it is built without them."""

import runpy
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Kernels(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        script = runpy.run_path(str(Path(self.root, "her/kernels/build.py")))
        editable = version == "editable"
        try:
            libraries = script["build"](script["FOLDER"] if editable else Path(self._scratch.name))
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The kernels did not compile, so torch is used: {error}")
            return
        if libraries and not editable:
            build_data["force_include"] |= {str(p): f"her/kernels/{p.name}" for p in libraries}
            # The libraries are loaded with ctypes, so they suit every version of Python.
            platform = self.build_config.builder.get_best_matching_tag().split("-")[-1]
            build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
