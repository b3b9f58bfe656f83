//! Kernels that each keep one part of the processor busy. All are `fn(data, bytes, rounds)`.

use olc_ir::kernel::{Access, Binary, Builder, Dot, Elem, Function, Op, Type, Value};
use olc_ir::{DType, Machine};

/// How many vectors [`read`] loads at a step, so `bytes` is a multiple of their size.
const STREAMS: usize = 8;

/// Enough independent sums to hide an instruction's latency, and few enough to stay in registers.
pub const CHAINS: usize = 12;

/// Builds a probe whose rounds carry values, and stores the last ones at `data` to keep them live.
fn probe(
    name: &str,
    start: impl FnOnce(&mut Builder, Value) -> Vec<Value>,
    round: impl FnOnce(&mut Builder, &[Value], &[Value]) -> Vec<Value>,
    carried: usize,
) -> Function {
    let mut b = Builder::new(name, &[Type::I64; 3], None);
    let (data, rounds, zero) = (b.param(0), b.param(2), b.index(0));
    let values = start(&mut b, data);
    let (inits, fixed) = values.split_at(carried);
    for (position, result) in
        b.for_each(zero, rounds, inits, |b, _, now| round(b, now, fixed)).into_iter().enumerate()
    {
        let format = b.ty(result).elem.dtype();
        b.store(Access::new(format, data, (position * Machine::CACHE_LINE) as i32), result);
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

pub fn multiply_bytes(machine: &Machine) -> Function {
    let op: fn(_, _, _) -> Op = match machine.byte_pairs && !machine.int8_dot {
        true => |a, b, sum| Op::Dot(Dot::BytePairs, sum, a, b),
        false => |a, b, sum| Op::Dot(Dot::Bytes, sum, a, b),
    };
    products("probe_bytes", machine, DType::I32, machine.int8_dot, op)
}

/// Reads all of `data` once a round.
pub fn read(machine: &Machine) -> Function {
    let lanes = machine.lanes(4);
    let start = |b: &mut Builder, _| vec![b.int(Type { elem: Elem::I32, lanes: lanes as u8 }, 0); STREAMS];
    let round = |b: &mut Builder, seen: &[Value], _: &[Value]| {
        let (data, end) = (b.param(0), b.add(b.param(0), b.param(1)));
        let (at, open) = b.begin_for(data, end, (STREAMS * lanes * 4) as i32, seen);
        let loaded = vectors(b, machine, DType::I32, at, STREAMS);
        let next =
            open.params.iter().zip(loaded).map(|(&seen, new)| b.binary(Binary::Or, seen, new)).collect();
        b.end_for(open, next)
    };
    probe("probe_read", start, round, STREAMS)
}

/// Follows one pointer a round, from the one in the first word of `data`, which it leaves there.
pub fn chase() -> Function {
    let follow = |b: &mut Builder, at| vec![b.load(Access::new(DType::I64, at, 0), 1)];
    probe("probe_chase", follow, |b, at, _| follow(b, at[0]), 1)
}
