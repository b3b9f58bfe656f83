"""Makes `import onnxruntime` give olc, and finds the real ONNX Runtime behind that.

The stand-in is a package on disk, in a folder that goes first on `sys.path`. So the processes of
`multiprocessing` have it too, and tools that look for its distribution find one.
"""

import functools
import importlib
import importlib.machinery
import os
import sys
import threading
import warnings
from types import ModuleType

PACKAGE = "onnxruntime"
STAND_IN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_stand_in")
# It is in the environment so that child processes have it.
FALLBACK_VARIABLE = "OLC_FALLBACK"

_real_modules: dict[str, ModuleType] = {}
_switching = threading.RLock()


def _take_modules() -> dict[str, ModuleType]:
    """Removes the package and its submodules from those that are loaded."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] == PACKAGE]
    return {name: sys.modules.pop(name) for name in names}


def _is_real_loaded() -> bool:
    module = sys.modules.get(PACKAGE)
    return module is not None and not str(getattr(module, "__file__", "")).startswith(STAND_IN)


def install(*, fallback: bool = False) -> None:
    """Makes `import onnxruntime` give olc, in this process and those of `multiprocessing`.

    Call it before importing any library that uses ONNX Runtime. With `fallback`, a model that olc
    refuses goes to the real ONNX Runtime, with a warning that says why.
    """
    with _switching:
        os.environ[FALLBACK_VARIABLE] = str(int(fallback))
        sys.path[:] = [STAND_IN, *(folder for folder in sys.path if folder != STAND_IN)]
        if _is_real_loaded():
            _real_modules.update(_take_modules())
            message = "onnxruntime was imported before olc.install(), and its importers keep it"
            warnings.warn(message, stacklevel=2)


def allows_fallback() -> bool:
    return os.environ.get(FALLBACK_VARIABLE) == "1"


@functools.cache
def real_folders() -> list[str]:
    """Where the real package lies, if it is installed."""
    others = [folder for folder in sys.path if folder != STAND_IN]
    found = importlib.machinery.PathFinder.find_spec(PACKAGE, others)
    return list(found.submodule_search_locations or []) if found else []


def real_onnxruntime() -> ModuleType:
    """Imports it, and leaves the name to the stand-in if that has it."""
    with _switching:
        if PACKAGE in _real_modules:
            return _real_modules[PACKAGE]
        if STAND_IN not in sys.path:
            return importlib.import_module(PACKAGE)
        own = _take_modules()
        path = sys.path[:]
        sys.path[:] = [folder for folder in path if folder != STAND_IN]
        try:
            real = importlib.import_module(PACKAGE)
            _real_modules.update(_take_modules())
            return real
        finally:
            sys.path[:] = path
            _take_modules()
            sys.modules.update(own)
