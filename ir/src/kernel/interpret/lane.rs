//! What each operation does to one lane, held as bits that are zero-extended to 64.

use half::{bf16, f16};

use crate::DType;
use crate::kernel::{Binary, Cond, Dot, Elem, Saturate, Unary};

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

pub(super) fn from_signed(number: i64, elem: Elem) -> u64 {
    elem.truncate(number as u64)
}

/// The lane of the integer `elem` that is nearest to `number`.
pub(super) fn saturate(to: Saturate, number: i64, elem: Elem) -> u64 {
    let ones = elem.truncate(u64::MAX) as i64;
    let limited = match to {
        Saturate::Signed => number.clamp(!(ones >> 1), ones >> 1),
        Saturate::Unsigned => number.clamp(0, ones),
    };
    from_signed(limited, elem)
}

fn real(bits: u64, elem: Elem) -> f64 {
    if elem == Elem::F32 { f64::from(single(bits)) } else { f64::from_bits(bits) }
}

/// An f64 has over twice the digits of an f32, so basic arithmetic that passes through one rounds right.
fn from_real(number: f64, elem: Elem) -> u64 {
    if elem == Elem::F32 { u64::from((number as f32).to_bits()) } else { number.to_bits() }
}

/// The lane of at least 32 bits that holds the element `stored`.
pub(super) fn widen(stored: u64, format: DType) -> u64 {
    match format {
        DType::I8 => u64::from(stored as i8 as u32),
        DType::I16 => u64::from(stored as i16 as u32),
        DType::F16 => u64::from(f16::from_bits(stored as u16).to_f32().to_bits()),
        DType::BF16 => stored << 16,
        _ => stored,
    }
}

/// Bits whose low bytes are the element that stores `lane`.
pub(super) fn narrow(lane: u64, format: DType) -> u64 {
    match format {
        DType::F16 => u64::from(f16::from_f32(single(lane)).to_bits()),
        DType::BF16 => u64::from(bf16::from_f32(single(lane)).to_bits()),
        _ => lane,
    }
}

pub(super) fn unary(op: Unary, a: u64, elem: Elem) -> u64 {
    let sign = 1 << (elem.dtype().bits() - 1);
    let float = |function: fn(f64) -> f64| from_real(function(real(a, elem)), elem);
    match op {
        Unary::Neg if elem.is_float() => a ^ sign,
        Unary::Abs if elem.is_float() => a & !sign,
        Unary::Neg => from_signed(elem.signed(a).wrapping_neg(), elem),
        Unary::Abs => from_signed(elem.signed(a).wrapping_abs(), elem),
        Unary::Not => from_signed(!a as i64, elem),
        Unary::Sqrt => float(f64::sqrt),
        Unary::Floor => float(f64::floor),
        Unary::Ceil => float(f64::ceil),
        Unary::Trunc => float(f64::trunc),
        Unary::RoundEven => float(f64::round_ties_even),
        Unary::RoundF16 => widen(narrow(a, DType::F16), DType::F16),
        Unary::RoundBF16 => widen(narrow(a, DType::BF16), DType::BF16),
    }
}

/// Panics on a division that a processor would trap.
pub(super) fn binary(op: Binary, a: u64, b: u64, elem: Elem) -> u64 {
    use Binary::*;
    match op {
        Min => return if compare(Cond::Lt, a, b, elem) { a } else { b },
        Max => return if compare(Cond::Lt, b, a, elem) { a } else { b },
        _ => {}
    }
    if elem.is_float() {
        let x = real(a, elem);
        let y = real(b, elem);
        let result = match op {
            Add => x + y,
            Sub => x - y,
            Mul => x * y,
            Div => x / y,
            Scale => libm::scalbn(x, y as i32),
            _ => unreachable!("{op:?} takes integers"),
        };
        return from_real(result, elem);
    }
    let x = elem.signed(a);
    let y = elem.signed(b);
    let count = b as u32 % elem.dtype().bits();
    let overflows = y == -1 && a == 1 << (elem.dtype().bits() - 1);
    let result = match op {
        Add => x.wrapping_add(y),
        Sub => x.wrapping_sub(y),
        Mul => x.wrapping_mul(y),
        Div | Rem if overflows => panic!("the least integer is divided by -1"),
        Div => x / y,
        Rem => x % y,
        UDiv => (a / b) as i64,
        URem => (a % b) as i64,
        UMin => a.min(b) as i64,
        UMax => a.max(b) as i64,
        AddSat => return saturate(Saturate::Signed, x + y, elem),
        SubSat => return saturate(Saturate::Signed, x - y, elem),
        UAddSat => return saturate(Saturate::Unsigned, (a + b) as i64, elem),
        USubSat => a.saturating_sub(b) as i64,
        UAverage => (a + b).div_ceil(2) as i64,
        MulHigh => (x * y) >> elem.dtype().bits(),
        UMulHigh => ((a * b) >> elem.dtype().bits()) as i64,
        MulHighRound => (x * y + (1 << 14)) >> 15,
        And => x & y,
        Or => x | y,
        Xor => x ^ y,
        Shl => x << count,
        Shr => x >> count,
        UShr => (a >> count) as i64,
        Min | Max | Scale => unreachable!("{op:?} is not integer arithmetic"),
    };
    from_signed(result, elem)
}

pub(super) fn fma([a, b, c]: [u64; 3], elem: Elem) -> u64 {
    match elem {
        // MinGW's `fma`, which `mul_add` would call, does not round exactly.
        Elem::F32 => u64::from(libm::fmaf(single(a), single(b), single(c)).to_bits()),
        _ => libm::fma(real(a, elem), real(b, elem), real(c, elem)).to_bits(),
    }
}

pub(super) fn dot(kind: Dot, [sum, a, b]: [u64; 3]) -> u64 {
    let part = |packed: u64, position: u32, format: DType| {
        widen((packed >> (position * format.bits())) & ((1 << format.bits()) - 1), format)
    };
    let factors = |position| [part(a, position, kind.left), part(b, position, kind.right)];
    let product = |position| factors(position).into_iter().fold(1i32, |x, y| x.wrapping_mul(y as i32));
    let positions = 0..32 / kind.left.bits();
    match kind.sum {
        DType::F32 => positions.rev().map(factors).fold(sum, |sum, [a, b]| fma([a, b, sum], Elem::F32)),
        DType::I16 => {
            let half = |half: u32| {
                let pair =
                    (product(2 * half) + product(2 * half + 1)).clamp(i16::MIN.into(), i16::MAX.into());
                u64::from(((sum >> (16 * half)) as u16).wrapping_add(pair as u16)) << (16 * half)
            };
            half(0) | half(1)
        }
        _ => u64::from(positions.map(product).fold(sum as i32, i32::wrapping_add) as u32),
    }
}

pub(super) fn compare(cond: Cond, a: u64, b: u64, elem: Elem) -> bool {
    let order = match cond {
        Cond::ULt | Cond::ULe => Some(a.cmp(&b)),
        _ if elem.is_float() => real(a, elem).partial_cmp(&real(b, elem)),
        _ => Some(elem.signed(a).cmp(&elem.signed(b))),
    };
    order.map_or(cond == Cond::Ne, |order| match cond {
        Cond::Eq => order.is_eq(),
        Cond::Ne => order.is_ne(),
        Cond::Lt | Cond::ULt => order.is_lt(),
        Cond::Le | Cond::ULe => order.is_le(),
    })
}

/// A float that does not fit gives the least integer, so that code which expects saturation fails here too.
pub(super) fn convert(a: u64, from: Elem, to: Elem) -> u64 {
    match (from.is_float(), to) {
        (false, Elem::F32) => u64::from((from.signed(a) as f32).to_bits()),
        (false, Elem::F64) => (from.signed(a) as f64).to_bits(),
        (false, _) => from_signed(from.signed(a), to),
        (true, Elem::F32 | Elem::F64) => from_real(real(a, from), to),
        (true, _) => {
            let number = real(a, from);
            let least = 1u64 << (to.dtype().bits() - 1);
            if number.abs() < least as f64 { from_signed(number as i64, to) } else { least }
        }
    }
}
