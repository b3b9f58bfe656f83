//! Emits the comparison of NUL-terminated strings.

use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Type, Value};

/// See [`ScalarOp::CompareText`](olc_ir::graph::ScalarOp::CompareText). It reads no byte after a NUL.
pub fn compare(b: &mut Builder, addresses: [Value; 2]) -> Value {
    let (empty, nul) = (b.stack(1), b.int(Type::I32, 0));
    b.store(Access::new(DType::U8, empty, 0), nul);
    let starts = addresses.map(|address| {
        let null = b.compare_imm(Cond::Eq, address, 0);
        b.select(null, empty, address)
    });
    let open = b.begin_repeat(&[starts[0], starts[1], nul]);
    let cursors = [open.params[0], open.params[1]];
    let [first, second] = cursors.map(|cursor| b.load(Access::new(DType::U8, cursor, 0), 1));
    let (same, more) = (b.compare(Cond::Eq, first, second), b.compare(Cond::Ne, first, nul));
    let (again, difference) = (b.binary(Binary::And, same, more), b.sub(first, second));
    let next = cursors.map(|cursor| b.binary_imm(Binary::Add, cursor, 1));
    b.end_repeat(open, vec![next[0], next[1], difference], again)[2]
}
