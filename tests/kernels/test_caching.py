"""Cache invalidation, on a minimal copy of the package that compiles in a second."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bayes_rt import kernels

pytestmark = pytest.mark.slow

MODULES = {
    "constants": "FACTOR = 2\n",
    "helper": "from bayes_rt.kernels import inline\nfrom .constants import FACTOR\n"
    "@inline\ndef scale_value(x): return FACTOR * x\n",
    "dependent": "from bayes_rt.kernels import helper, kernel\n"
    "@kernel\ndef compute_value(x): return helper.scale_value(x)\n",
    "independent": "from bayes_rt.kernels import kernel\n@kernel\ndef compute_value(x): return x\n",
}
SCRIPT = """
from bayes_rt.kernels import dependent, independent
print(dependent.compute_value(1), independent.compute_value(1))
for module in (dependent, independent):
    print(len(module.compute_value.stats.cache_hits))
"""


@pytest.fixture
def kernel_directory(tmp_path):
    directory = tmp_path / "bayes_rt" / "kernels"
    directory.mkdir(parents=True)
    (directory.parent / "__init__.py").touch()
    for name in ("__init__.py", "caching.py"):
        shutil.copy(Path(kernels.__file__).with_name(name), directory)
    for name, source in MODULES.items():
        (directory / f"{name}.py").write_text(source)
    return directory


def run_kernels(kernel_directory, **variables):
    """Return the dependent kernel's result, and each kernel's cache hit count."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", SCRIPT],
        cwd=kernel_directory.parents[1],
        env=environment | variables,
    )
    result, _, *hit_counts = map(int, output.split())
    return result, hit_counts


def test_edit_recompiles_only_dependent_kernels(kernel_directory):
    assert run_kernels(kernel_directory) == (2, [0, 0])
    assert run_kernels(kernel_directory) == (2, [1, 1])
    (kernel_directory / "constants.py").write_text("FACTOR = 3\n")
    assert run_kernels(kernel_directory) == (3, [0, 1])
    (kernel_directory / "helper.py").write_text(MODULES["helper"].replace("* x", "+ x"))
    assert run_kernels(kernel_directory) == (4, [0, 1])


def test_numba_cache_dir_is_used_and_invalidated(kernel_directory, tmp_path):
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run_kernels(kernel_directory, **variables)
    (kernel_directory / "constants.py").write_text("FACTOR = 3\n")
    assert run_kernels(kernel_directory, **variables) == (3, [0, 1])
    assert not (kernel_directory / "__pycache__").exists()


def test_kernels_run_without_writable_cache_directory(kernel_directory):
    # A regular file blocks the directory for root too, unlike file permissions.
    blocked_path = kernel_directory / "__pycache__"
    blocked_path.touch()
    variables = {"HOME": str(blocked_path), "XDG_CACHE_HOME": str(blocked_path)}
    assert run_kernels(kernel_directory, **variables) == (2, [0, 0])
