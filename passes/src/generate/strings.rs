//! Emits the operations on NUL-terminated strings, which the graph knows by their addresses, as `I64`s.

use olc_ir::DType;
use olc_ir::graph::{HASH_BASIS, HASH_PRIME};
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Type, Value};

pub fn byte(b: &mut Builder, address: Value) -> Value {
    let pointer = b.int_to_pointer(address);
    byte_at(b, pointer)
}

fn byte_at(b: &mut Builder, pointer: Value) -> Value {
    b.load(Access::new(DType::U8, pointer, 0), 1)
}

/// See [`ScalarOp::TextLength`](olc_ir::graph::ScalarOp::TextLength). It reads no byte after the NUL.
pub fn length(b: &mut Builder, address: Value) -> Value {
    let start = b.int_to_pointer(address);
    let open = b.begin_repeat(&[start]);
    let cursor = open.params[0];
    let read = byte_at(b, cursor);
    let again = b.compare_imm(Cond::Ne, read, 0);
    let next = b.offset_imm(cursor, 1);
    let after_nul = b.end_repeat(open, vec![next], again)[0];
    let end = b.pointer_to_int(after_nul);
    let with_nul = b.sub(end, address);
    b.binary_imm(Binary::Sub, with_nul, 1)
}

/// See [`ScalarOp::TextHash`](olc_ir::graph::ScalarOp::TextHash).
pub fn hash(b: &mut Builder, address: Value) -> Value {
    let basis = b.index(HASH_BASIS as i64);
    let start = b.int_to_pointer(address);
    let open = b.begin_repeat(&[start, basis]);
    let cursor = open.params[0];
    let read = byte_at(b, cursor);
    let wide = b.convert(read, Elem::I64);
    let mixed = b.binary(Binary::Xor, open.params[1], wide);
    let hash = b.binary_imm(Binary::Mul, mixed, HASH_PRIME as i64);
    let again = b.compare_imm(Cond::Ne, read, 0);
    let next = b.offset_imm(cursor, 1);
    b.end_repeat(open, vec![next, hash], again)[1]
}

/// See [`ScalarOp::CompareText`](olc_ir::graph::ScalarOp::CompareText). It reads no byte after a NUL.
pub fn compare(b: &mut Builder, addresses: [Value; 2]) -> Value {
    let empty = b.shared_stack("empty string", 1);
    let nul = b.int(Type::I32, 0);
    b.store(Access::new(DType::U8, empty, 0), nul);
    let starts = addresses.map(|address| {
        let pointer = b.int_to_pointer(address);
        let is_null = b.is_null(pointer);
        b.select(is_null, empty, pointer)
    });
    let open = b.begin_repeat(&[starts[0], starts[1], nul]);
    let cursors = [open.params[0], open.params[1]];
    let [first, second] = cursors.map(|cursor| byte_at(b, cursor));
    let same = b.compare(Cond::Eq, first, second);
    let more = b.compare(Cond::Ne, first, nul);
    let again = b.binary(Binary::And, same, more);
    let difference = b.sub(first, second);
    let next = cursors.map(|cursor| b.offset_imm(cursor, 1));
    b.end_repeat(open, vec![next[0], next[1], difference], again)[2]
}
