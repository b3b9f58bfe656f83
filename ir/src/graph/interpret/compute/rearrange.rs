//! Carries out a compute that only moves elements, as most packing of weights does, with plain loops.

use smallvec::SmallVec;

use super::Memory;
use crate::expr::flatten;
use crate::graph::{Compute, ScalarOp};
use crate::{DType, Expr, allocation};

/// A number for the position read, the position written, and each guard.
type Numbers = SmallVec<[i64; 6]>;

struct Loop {
    extent: i64,
    strides: Numbers,
}

/// The bytes of the one target, which has `shape`, if every index and guard has a fixed stride along each axis.
pub(super) fn rearranged(compute: &Compute, memory: &Memory, shape: &[usize]) -> Option<Vec<u8>> {
    let [store] = &compute.stores[..] else { return None };
    if compute.initial.is_some() {
        return None;
    }
    let ScalarOp::Read(source, index) = compute.op(store.value) else { return None };
    // A read makes any true byte 1.
    let source = memory.tensors.get(source).filter(|source| source.dtype != DType::Bool)?;
    let flat = |index: &[Expr], shape: &[usize]| match index {
        [position] => position.clone(),
        _ => flatten(index, &shape.iter().map(|&size| Expr::from(size as i64)).collect::<Vec<_>>()),
    };
    let exprs = [&[flat(index, &source.shape), flat(&store.index, shape)], &store.guards[..]].concat();
    let origin =
        |expr: &Expr| compute.axes.iter().fold(expr.clone(), |expr, &axis| expr.at(axis, &Expr::ZERO));
    let first: Numbers = exprs.iter().map(|expr| origin(expr).as_const()).collect::<Option<_>>()?;
    let mut loops = Vec::new();
    for &axis in compute.axes.iter().filter(|&&axis| compute.extents[axis] != 1) {
        let strides = exprs.iter().map(|expr| expr.stride(axis)?.as_const()).collect::<Option<_>>()?;
        loops.push(Loop { extent: compute.extents[axis].as_const()?, strides });
    }
    let copy = match source.dtype.bytes() {
        1 => copy::<1>,
        2 => copy::<2>,
        4 => copy::<4>,
        8 => copy::<8>,
        _ => return None,
    };
    (!loops.is_empty()).then(|| {
        let mut bytes = allocation::zeros(shape.iter().product::<usize>() * source.dtype.bytes());
        copy(&loops, first, &source.bytes, &mut bytes);
        bytes
    })
}

/// Runs one or more `loops` over elements of `N` bytes.
fn copy<const N: usize>(loops: &[Loop], mut at: Numbers, from: &[u8], to: &mut [u8]) {
    let Loop { extent, strides } = &loops[0];
    let inner = &loops[1..];
    if !inner.is_empty() {
        for _ in 0..*extent {
            copy::<N>(inner, Numbers::from_slice(&at), from, to);
            at.iter_mut().zip(strides).for_each(|(number, stride)| *number += stride);
        }
        return;
    }
    let mut first = 0;
    let mut end = *extent;
    for (&slack, &slope) in at.iter().zip(strides).skip(2) {
        match slope {
            1.. => first = first.max(-slack.div_euclid(slope)),
            0 => end = if slack < 0 { 0 } else { end },
            _ => end = end.min(slack.div_euclid(-slope) + 1),
        }
    }
    let from = from.as_chunks::<N>().0;
    let to = to.as_chunks_mut::<N>().0;
    let [read, written] = [0, 1].map(|side| (at[side], strides[side]));
    for step in first..end {
        to[(written.0 + step * written.1) as usize] = from[(read.0 + step * read.1) as usize];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tensor;
    use crate::graph::{Graph, Store, Writer};

    #[test]
    fn a_copy_keeps_to_its_strides_and_guards() {
        let mut random = fastrand::Rng::with_seed(0);
        for dtype in [DType::U8, DType::I16, DType::I32, DType::I64].repeat(50) {
            let rows = random.i64(2..6);
            let columns = random.i64(2..9);
            let guard = [random.i64(-5..9), random.i64(-3..=3), random.i64(-3..=3)];
            let mut graph = Graph::default();
            let [source, target] = [[columns, rows], [rows, columns]]
                .map(|shape| graph.add_value(dtype, shape.map(Expr::from).into()));
            // A transposition that also mirrors the columns.
            let (mut writer, index) = Writer::over([rows.into(), columns.into()]);
            let value = writer.read(&graph, source, vec![-&index[1] + (columns - 1), index[0].clone()]);
            let guards = vec![&index[0] * guard[1] + &index[1] * guard[2] + guard[0]];
            writer.store(Store { target, index, guards, value });

            let mut memory = Memory::default();
            memory.tensors.insert(source, Tensor::from_ints(dtype, &[columns as usize, rows as usize], 1..));
            let shape = [rows as usize, columns as usize];
            let element = |n: i64| {
                let row = n / columns;
                let column = n % columns;
                let holds = guard[0] + row * guard[1] + column * guard[2] >= 0;
                i64::from(holds) * (1 + (columns - 1 - column) * rows + row)
            };
            let expected = Tensor::from_ints(dtype, &shape, (0..).map(element));
            assert_eq!(
                rearranged(&writer.finish(None), &memory, &shape).unwrap(),
                expected.bytes,
                "{guard:?}"
            );
        }
    }
}
