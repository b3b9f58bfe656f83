"""What can go wrong. A file that cannot be read or written raises Python's own `OSError`."""


class Error(Exception):
    """The base of olc's exceptions."""


class InvalidArgument(Error, ValueError):
    """An option, an input or a name does not fit the model."""


class InvalidGraph(Error):
    """The file is neither a valid ONNX model nor a library that olc wrote."""


class Unsupported(Error, NotImplementedError):
    """The model is valid, but olc cannot compile it."""


class Fail(Error, RuntimeError):
    """A library cannot be linked or run on this machine, or olc has a bug."""
