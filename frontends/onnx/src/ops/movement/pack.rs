//! Pack and Unpack, which keep small codes in a stream of bits along one axis.

use olc_ir::DType;
use olc_ir::graph::{Builder, Value};

use crate::ops::Operator;
use crate::ops::common::axes::{integer, replaced};
use crate::values::packing::regroup;
use crate::{ElemType, Error, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Pack" => pack,
    "Unpack" => unpack,
};

/// Each run of `digits` codes is one number in base `radix`, which takes `bits` bits.
struct Grouping {
    radix: i64,
    digits: u32,
    bits: usize,
}

impl Grouping {
    fn of(node: &Node) -> Result<Self> {
        let (radix, digits) =
            match (node.optional_int("bits")?, node.optional_int("radix")?, node.optional_int("group_size")?)
            {
                (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
                (None, Some(radix @ 2..=256), Some(digits @ 1..64)) => (radix, digits as u32),
                _ => {
                    return Err(Error::invalid(
                        "needs either 1 to 8 bits, or a radix from 2 to 256 and a group_size",
                    ));
                }
            };
        let span =
            radix.checked_pow(digits).ok_or_else(|| Error::invalid("has groups too large for an int64"))?;
        Ok(Self { radix, digits, bits: (span - 1).ilog2() as usize + 1 })
    }
}

fn word_bits(elem: ElemType) -> Result<usize> {
    ensure!(matches!(elem, ElemType::U8 | ElemType::U32), "needs words of type uint8 or uint32, not {elem}");
    Ok(elem.bits())
}

fn pack(node: &Node, b: &mut Builder) -> Result<Typed> {
    let x = node.numeric(0)?;
    let Grouping { radix, digits, bits } = Grouping::of(node)?;
    let shape = b.shape(x);
    let elem = node.elem_attribute("output_type")?.unwrap_or(ElemType::U8);
    let axis = node.axis_or("axis", -1, shape.len())?;
    let word = word_bits(elem)?;
    let count = shape[axis].div_ceil(i64::from(digits));
    let groups = b.compute(&replaced(&shape, axis, &count), |scope, index| {
        (0..i64::from(digits)).rev().fold(scope.int(0, DType::I64), |group, digit| {
            let source = replaced(index, axis, &index[axis] * i64::from(digits) + digit);
            group * radix + scope.when(scope.inside(x, &source), scope.read(x, &source).cast(DType::I64), 0)
        })
    })?;
    let words = regroup(b, groups, axis, [bits, word], &(count * bits).div_ceil(word))?;
    Ok(Typed { value: b.cast(words, elem.storage())?, elem })
}

fn unpack(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let Grouping { radix, digits, bits } = Grouping::of(node)?;
    let old = b.shape(x);
    let count = integer(b, node.input(1)?)?;
    let axis = node.axis_or("axis", -1, old.len())?;
    let word = word_bits(node.elem(0)?)?;
    let shape = b.settle(&replaced(&old, axis, count))?;
    let count = shape[axis].div_ceil(i64::from(digits));
    b.require_equal(&old[axis], &(&count * bits).div_ceil(word), |graph| {
        format!(
            "has {} words, which is not what {} codes take",
            graph.describe(&old[axis]),
            graph.describe(&shape[axis])
        )
    })?;
    let groups = regroup(b, x, axis, [word, bits], &count)?;
    Ok(b.compute(&shape, |scope, index| {
        let group = scope.read(groups, &replaced(index, axis, index[axis].div_floor(i64::from(digits))));
        let digit = index[axis].modulo(i64::from(digits));
        let weight = (1..digits).fold(group.like(1), |lower, n| {
            scope.when(vec![&digit - i64::from(n)], group.like(radix.pow(n)), lower)
        });
        (if digits == 1 { group } else { group / weight % radix }).cast(DType::U8)
    })?)
}
