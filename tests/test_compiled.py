"""The cache of compiled kernels, in a small copy of the package and in processes of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import adcore

pytestmark = pytest.mark.slow

PIECE = """
from adcore.compiled import inlined

@inlined
def piece():
    return {}
"""
WHOLE = """
from adcore.compiled import kernel
from adcore.deep.er.piece import piece

@kernel
def whole():
    return piece()
"""
RUN = "from adcore.whole import whole; print(whole(), 'loaded' if whole.stats.cache_hits else 'compiled')"


@pytest.mark.parametrize("cache_folder", ["", "elsewhere"], ids=["beside the source", "NUMBA_CACHE_DIR"])
def test_a_change_to_inlined_code_replaces_the_cached_kernel(tmp_path, cache_folder):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_folder and str(tmp_path / cache_folder)}
        command = [sys.executable, "-B", "-c", RUN]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    package = tmp_path / "adcore"
    (piece := package / "deep/er/piece.py").parent.mkdir(parents=True)
    for name in ("__init__.py", "compiled.py", "package.py"):
        shutil.copy(Path(adcore.__file__).with_name(name), package)
    (package / "whole.py").write_text(WHOLE)
    piece.write_text(PIECE.format(1))
    assert [run(), run()] == ["1 compiled", "1 loaded"]

    piece.write_text(PIECE.format(2))
    assert run() == "2 compiled"
    assert sorted(path.suffix for path in (tmp_path / cache_folder).rglob("*.nb?")) == [".nbc", ".nbi"]
