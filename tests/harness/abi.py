"""The types of runtime-support/include/olc_abi.h."""

import ctypes as c

OK = 0
GROW = 1
MAX_RANK = 8
Shape = c.c_int64 * MAX_RANK


class Buffer(c.Structure):
    _fields_ = [("data", c.c_void_p), ("capacity", c.c_size_t), ("needed", c.c_size_t)]


class Tensor(c.Structure):
    _fields_ = [("buffer", Buffer), ("dtype", c.c_int32), ("rank", c.c_int32), ("shape", Shape)]


class Context(c.Structure):
    """It ends before `supply`, as `size` allows, so a run that lacks memory returns `GROW`."""

    _fields_ = [
        ("size", c.c_size_t),
        ("executor", c.c_void_p),
        ("weights", c.c_void_p),
        ("weights_size", c.c_size_t),
        ("seed", c.c_uint64),
    ]
