"""A disk cache for kernels, keyed by the source of every package module that they import.

Numba's key covers only the file that defines a function, although the machine code also contains
the helpers and constants of other files.
"""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterator
from importlib.resources import files
from importlib.util import resolve_name
from typing import Any, NamedTuple

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher

_PACKAGE = __name__.partition(".")[0]
_DIGEST_LENGTH = 16  # Hexadecimal digits. The digest is part of a file name.


class _ModuleSource(NamedTuple):
    spec: object  # The module's `__spec__`, which a reload replaces.
    digest: str
    imported_names: frozenset[str]


_source_cache: dict[str, _ModuleSource] = {}


def _is_in_package(module_name: str) -> bool:
    return module_name.partition(".")[0] == _PACKAGE


def _find_imports(node: ast.AST, parent_name: str) -> Iterator[str]:
    """Yield candidate module names: in `from a import b`, `b` may be a submodule."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base_name = resolve_name("." * node.level + (node.module or ""), parent_name)
        yield base_name
        yield from (f"{base_name}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _find_imports(child, parent_name)


def _read_module_source(module_name: str) -> _ModuleSource:
    """Read a module once per import or reload, so that the digest describes the loaded code."""
    spec = getattr(sys.modules.get(module_name), "__spec__", None)
    cached = _source_cache.get(module_name)
    if cached is not None and cached.spec is spec:
        return cached
    parts = module_name.split(".")[1:]
    path = files(_PACKAGE).joinpath(*parts, "__init__.py")
    parent_name = module_name
    if parts and not path.is_file():
        path = files(_PACKAGE).joinpath(*parts[:-1], f"{parts[-1]}.py")
        parent_name = module_name.rpartition(".")[0]
    content = path.read_bytes() if path.is_file() else b""
    imported_names = filter(_is_in_package, _find_imports(ast.parse(content), parent_name))
    source = _ModuleSource(spec, hashlib.sha256(content).hexdigest(), frozenset(imported_names))
    _source_cache[module_name] = source
    return source


def compute_source_digest(module_name: str) -> str:
    """Hash a package module and the package modules that it imports, transitively."""
    digests: dict[str, str] = {}
    pending_names = [module_name]
    while pending_names:
        name = pending_names.pop()
        if name not in digests:
            source = _read_module_source(name)
            digests[name] = source.digest
            pending_names.extend(source.imported_names)
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:_DIGEST_LENGTH]


def compute_cache_key(function: Callable[..., Any]) -> str | None:
    """Return a key that determines the function's machine code, or None if there is none.

    A user's function or a closure can capture values that no source file contains.
    """
    module_name = getattr(function, "__module__", None) or ""
    if not _is_in_package(module_name) or "<" in function.__qualname__:
        return None
    return f"{module_name}.{function.__qualname__}-{compute_source_digest(module_name)}"


class _DependencyCache(FunctionCache):
    """Numba's function cache, with the source digest in its file names.

    Numba writes an index before its data file. If two versions of the source used one file name, a
    concurrent process could pair the new index with the old machine code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = compute_source_digest(function.__module__)
        self._cache_file = IndexDataCacheFile(
            self.cache_path,
            f"{self._impl.filename_base}-{digest}",
            self._impl.locator.get_source_stamp(),
        )


def enable_disk_cache(dispatcher: Dispatcher, function: Callable[..., Any]) -> None:
    """Cache `dispatcher` in Numba's usual directory, if `function` has a cache key."""
    if compute_cache_key(function) is None:
        return
    try:
        dispatcher._cache = _DependencyCache(function)  # type: ignore[attr-defined]
    except RuntimeError as error:
        # Without a writable cache directory, each process compiles the kernel.
        if "no locator available" not in str(error):
            raise
