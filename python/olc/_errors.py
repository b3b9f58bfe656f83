"""What can go wrong. A file that cannot be read or written raises Python's own `OSError`."""


class Error(Exception):
    """The base of olc's exceptions."""


class InvalidArgument(Error, ValueError):
    """An option, an input or a name does not fit the model."""


class RuntimeException(Error):
    """A node failed in the middle of a run."""


class NodeFailure(InvalidArgument, RuntimeException):
    """A node cannot work on what it is given. ONNX Runtime raises either base for that."""


class InvalidGraph(Error):
    """The file is neither a valid ONNX model nor a library that olc wrote."""


class InvalidProtobuf(InvalidGraph):
    """The file is not ONNX at all, or is cut short."""


class NoSuchFile(Error, FileNotFoundError):
    """The model that a session is to open is not there."""


class Unsupported(Error, NotImplementedError):
    """The model is valid, but olc cannot compile it."""


class Fail(Error, RuntimeError):
    """A library cannot be linked or run on this machine, or olc has a bug."""
