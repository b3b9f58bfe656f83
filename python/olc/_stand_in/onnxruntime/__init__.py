"""olc under ONNX Runtime's name. See `olc.install`."""

from olc import _install
from olc._onnxruntime import *
from olc._onnxruntime import VERSION as __version__  # noqa: F401

# The tools that ONNX Runtime writes in Python, such as its quantiser, are still its own.
__path__.extend(_install.real_folders())

from . import capi  # noqa: F401
