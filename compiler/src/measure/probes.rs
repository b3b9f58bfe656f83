//! Kernels that each keep one part of the processor busy. All are `fn(data, bytes, rounds)`.

use olc_ir::kernel::{Access, Binary, Builder, Dot, Elem, Function, Op, Type, Value};
use olc_ir::{DType, Machine};

/// How many vectors [`read`] loads at a step, so `bytes` is a multiple of their size.
const LOADS: usize = 8;
/// They come from this many parts of the data, since one core reads memory faster along several streams.
const STREAMS: usize = 4;

/// Enough independent sums to hide an instruction's latency, and few enough to stay in registers.
pub const CHAINS: usize = 12;

/// Builds a probe whose rounds carry values, and stores the last ones at `data` to keep them live.
fn probe(
    name: &str,
    start: impl FnOnce(&mut Builder, Value) -> Vec<Value>,
    round: impl FnOnce(&mut Builder, &[Value], &[Value]) -> Vec<Value>,
    carried: usize,
) -> Function {
    let mut b = Builder::new(name, &[Type::PTR, Type::I64, Type::I64], None);
    let data = b.param(0);
    let rounds = b.param(2);
    let zero = b.index(0);
    let values = start(&mut b, data);
    let (inits, fixed) = values.split_at(carried);
    for (position, result) in
        b.for_each(zero, rounds, inits, |b, _, now| round(b, now, fixed)).into_iter().enumerate()
    {
        let offset = (position * Machine::CACHE_LINE) as i32;
        match b.ty(result) {
            Type::PTR => b.store_pointer(data, offset, result),
            ty => b.store(Access::new(ty.elem.dtype(), data, offset), result),
        }
    }
    Function { exported: true, ..b.finish() }
}

fn vectors(b: &mut Builder, machine: &Machine, format: DType, at: Value, count: usize) -> Vec<Value> {
    let lanes = machine.lanes(4);
    (0..count).map(|n| b.load(Access::new(format, at, (n * lanes * 4) as i32), lanes as u8)).collect()
}

/// [`CHAINS`] products a round. Where the machine needs several instructions for one, an operand
/// comes from the last round, or the part that does not change would be worked out only once.
fn products(
    name: &str,
    machine: &Machine,
    format: DType,
    native: bool,
    op: fn(Value, Value, Value) -> Op,
) -> Function {
    let round = |b: &mut Builder, sums: &[Value], fixed: &[Value]| {
        let next = |&sum| {
            b.op(if native { op(fixed[0], fixed[1], sum) } else { op(sum, fixed[0], fixed[1]) }, b.ty(sum))
        };
        sums.iter().map(next).collect()
    };
    probe(name, |b, data| vectors(b, machine, format, data, CHAINS + 2), round, CHAINS)
}

pub fn multiply_floats(machine: &Machine) -> Function {
    products("probe_floats", machine, DType::F32, machine.fma, Op::Fma)
}

/// How many dot products each operation of [`multiply_bytes`] stands for.
pub fn byte_steps(machine: &Machine) -> f64 {
    if machine.matrices.contains(&Dot::I8_I8) { 2.0 } else { 1.0 }
}

pub fn multiply_bytes(machine: &Machine) -> Function {
    if machine.matrices.contains(&Dot::I8_I8) {
        return products("probe_bytes", machine, DType::I32, true, |a, b, sum| {
            Op::Matrix(Dot::I8_I8, sum, a, b)
        });
    } else if machine.has_dot(Dot::I8_I8) {
        return products("probe_bytes", machine, DType::I32, true, |a, b, sum| {
            Op::Dot(Dot::I8_I8, sum, a, b)
        });
    }
    let op: fn(_, _, _) -> Op = match machine.has_dot(Dot::U8_I8_INTO_I16) && !machine.has_dot(Dot::U8_I8) {
        true => |a, b, sum| Op::Dot(Dot::U8_I8_INTO_I16, sum, a, b),
        false => |a, b, sum| Op::Dot(Dot::U8_I8, sum, a, b),
    };
    products("probe_bytes", machine, DType::I32, machine.has_dot(Dot::U8_I8), op)
}

/// Reads all of `data` once a round.
pub fn read(machine: &Machine) -> Function {
    let lanes = machine.lanes(4);
    let start = |b: &mut Builder, _| vec![b.int(Type { elem: Elem::I32, lanes: lanes as u8 }, 0); LOADS];
    let round = |b: &mut Builder, seen: &[Value], _: &[Value]| {
        // The loop counts in addresses, so that it has no other arithmetic.
        let start = b.pointer_to_int(b.param(0));
        let part = b.binary_imm(Binary::Shr, b.param(1), STREAMS.ilog2().into());
        let end = b.add(start, part);
        let offsets: Vec<Value> =
            (0..STREAMS).map(|stream| b.binary_imm(Binary::Mul, part, stream as i64)).collect();
        let (address, open) = b.begin_for(start, end, (LOADS / STREAMS * lanes * 4) as i32, seen);
        let first = b.int_to_pointer(address);
        let load = |&offset: &Value| {
            let at = b.offset(first, offset);
            vectors(b, machine, DType::I32, at, LOADS / STREAMS)
        };
        let loaded: Vec<Value> = offsets.iter().flat_map(load).collect();
        let next =
            open.params.iter().zip(loaded).map(|(&seen, new)| b.binary(Binary::Or, seen, new)).collect();
        b.end_for(open, next)
    };
    probe("probe_read", start, round, LOADS)
}

/// Follows one pointer a round, from the one in the first word of `data`, which it leaves there.
pub fn chase() -> Function {
    let follow = |b: &mut Builder, at| vec![b.load_pointer(at, 0)];
    probe("probe_chase", follow, |b, at, _| follow(b, at[0]), 1)
}
