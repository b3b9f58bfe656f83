"""Model files, each with one thing wrong, and the good ones that they come from."""

import io
import zipfile

import onnx
from onnx import helper
from onnx.external_data_helper import set_external_data

from ..syntax import parse
from ..values import ones

KERNEL = ones(4, 3).tobytes()  # the weights of `dense()`

# Numbers of fields in onnx.proto.
MODEL_GRAPH = 7
GRAPH_NODE = 1
NODE_ATTRIBUTE = 5
ATTRIBUTE_GRAPH = 6


def dense(nodes: str = "[project] y = MatMul(pixels, kernel)", rows: int = 4) -> onnx.ModelProto:
    text = f"(float[batch,frames,4] pixels) => (float[?,?,?] y) {{ {nodes} }}"
    return parse(text, kernel=ones(rows, 3))


def with_opset(version: int) -> onnx.ModelProto:
    model = dense()
    model.opset_import[0].version = version
    return model


def with_kernel(dims: list[int], size: int) -> onnx.ModelProto:
    model = dense("[total] s = ReduceSum(kernel) y = Add(pixels, s)")
    model.graph.initializer[0].dims[:] = dims
    model.graph.initializer[0].raw_data = bytes(size)
    return model


def with_kernel_in(location: str, offset: int = 0) -> bytes:
    """A model that expects `KERNEL` in another file."""
    model = dense()
    kernel = model.graph.initializer[0]
    set_external_data(kernel, location, offset, len(KERNEL))
    kernel.ClearField("raw_data")
    return bytes(model.SerializeToString())


def nested(depth: int) -> bytes:
    """Ifs within Ifs, joined as bytes because protobuf libraries refuse a great depth."""

    def branch(name: str, nodes: str) -> onnx.GraphProto:
        return onnx.parser.parse_graph(f"{name} () => (float[1] {name}) {{ {nodes} }}")

    graph = branch("v0", "v0 = Neg(x)").SerializeToString()
    for level in range(1, depth + 1):
        other = branch(f"e{level}", f"e{level} = Abs(x)")
        node = helper.make_node("If", ["flag"], [f"v{level}"], "choice", else_branch=other)
        then = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
        attribute = then.SerializeToString() + _field(ATTRIBUTE_GRAPH, graph)
        whole = node.SerializeToString() + _field(NODE_ATTRIBUTE, attribute)
        graph = branch(f"v{level}", "").SerializeToString() + _field(GRAPH_NODE, whole)
    model = parse("(float[1] x, bool flag) => () {}")
    return bytes(model.SerializeToString()) + _field(MODEL_GRAPH, graph)


def _field(number: int, payload: bytes) -> bytes:
    """Protobuf's encoding of a field that has a length."""
    header = [number << 3 | 2]
    size = len(payload)
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + payload


def other_formats() -> dict[str, bytes]:
    """What people have in a file that they take for a model."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as checkpoint:
        checkpoint.writestr("archive/data.pkl", b"\x80\x02}.")
    header = b'{"kernel":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}'
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5e' * 32}\nsize 4096\n"
    whole = dense().SerializeToString()
    return {
        "empty_file": b"",
        "truncated_file": whole[: len(whole) // 2],
        "git_lfs_pointer": pointer.encode(),
        "html_page": b"<!DOCTYPE html>\n<html><body>Sign in to download</body></html>\n",
        "pytorch_zip": archive.getvalue(),
        "safetensors": len(header).to_bytes(8, "little") + header + bytes(8),
    }
