"""The cache of compiled kernels, in a small copy of the package and in processes of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import adcore
from adcore.kernel_cache import _is_trusted
from tests.support.servers import as_another_user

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


@pytest.fixture
def piece(tmp_path):
    package = tmp_path / "adcore"
    (piece := package / "deep/er/piece.py").parent.mkdir(parents=True)
    for name in ("__init__.py", "compiled.py", "kernel_cache.py", "files.py", "package.py"):
        shutil.copy(Path(adcore.__file__).with_name(name), package)
    (package / "whole.py").write_text(WHOLE)
    piece.write_text(PIECE.format(1))
    return piece


def run(folder, cache="", prefix=(), code=RUN, **options):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "HOME": "/dev/null", "XDG_CACHE_HOME": "/dev/null"}
    command = [*prefix, sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True, **options).strip()


def test_what_one_user_compiled_serves_another_until_inlined_code_changes(tmp_path, piece):
    assert run(tmp_path, umask=0o077) == "1 compiled"
    [saved] = tmp_path.rglob("*.nbc")
    assert [path.stat().st_mode & 0o777 for path in (saved, *saved.parents[:2])] == [0o644, 0o755, 0o755]
    assert run(tmp_path, prefix=as_another_user()) == "1 loaded"

    piece.write_text(PIECE.format(2))
    assert run(tmp_path) == "2 compiled"
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_code_that_was_imported_before_an_upgrade_is_not_saved_as_the_new_code(tmp_path, piece):
    upgrade = f"import adcore.whole; open({str(piece)!r}, 'w').write({PIECE.format(2)!r}); "
    assert [run(tmp_path, code=upgrade + RUN), run(tmp_path)] == ["1 compiled", "2 compiled"]
    next(tmp_path.rglob("*.nbc")).write_bytes(b"")
    assert run(tmp_path) == "2 compiled"


def test_code_that_others_could_have_written_is_not_loaded(tmp_path, piece):
    cache = tmp_path / "elsewhere"
    assert [run(tmp_path, cache), run(tmp_path, cache)] == ["1 compiled", "1 loaded"]
    [saved] = cache.rglob("*.nbc")
    saved.parent.chmod(0o777)
    assert run(tmp_path, cache) == "1 compiled"  # with nowhere to keep it, which is no error

    saved.parent.chmod(0o755)
    for path, mode, is_trusted in [
        (saved, 0o664, False),
        (saved.parent, 0o1777, False),
        (cache, 0o775, False),
        (cache, 0o1777, True),
    ]:
        before = path.stat().st_mode
        path.chmod(mode)
        assert _is_trusted(saved) == is_trusted
        path.chmod(before)
    if not os.geteuid():
        os.chown(saved.parent, 54321, -1)
        assert not _is_trusted(saved)
