//! Carries out a compute that only moves elements, as most packing of weights does, with plain loops.

use smallvec::SmallVec;

use super::Memory;
use crate::expr::flatten;
use crate::graph::{Compute, ScalarOp};
use crate::{DType, Expr};

/// A number for the position read, the position written, and each guard.
type Numbers = SmallVec<[i64; 6]>;

struct Loop {
    extent: i64,
    strides: Numbers,
}

/// The bytes of the one target, which has `shape`, if every index and guard has a fixed stride along each axis.
pub(super) fn rearranged(compute: &Compute, memory: &Memory, shape: &[usize]) -> Option<Vec<u8>> {
    let ([store], None) = (&compute.stores[..], compute.seed) else { return None };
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
        let mut bytes = vec![0; shape.iter().product::<usize>() * source.dtype.bytes()];
        copy(&loops, first, &source.bytes, &mut bytes);
        bytes
    })
}

/// Runs one or more `loops` over elements of `N` bytes.
fn copy<const N: usize>(loops: &[Loop], mut at: Numbers, from: &[u8], to: &mut [u8]) {
    let (Loop { extent, strides }, inner) = (&loops[0], &loops[1..]);
    if !inner.is_empty() {
        for _ in 0..*extent {
            copy::<N>(inner, Numbers::from_slice(&at), from, to);
            at.iter_mut().zip(strides).for_each(|(number, stride)| *number += stride);
        }
        return;
    }
    let (mut first, mut end) = (0, *extent);
    for (&slack, &slope) in at.iter().zip(strides).skip(2) {
        match slope {
            1.. => first = first.max(-slack.div_euclid(slope)),
            0 => end = if slack < 0 { 0 } else { end },
            _ => end = end.min(slack.div_euclid(-slope) + 1),
        }
    }
    let (from, to) = (from.as_chunks::<N>().0, to.as_chunks_mut::<N>().0);
    let [read, written] = [0, 1].map(|side| (at[side], strides[side]));
    for step in first..end {
        to[(written.0 + step * written.1) as usize] = from[(read.0 + step * read.1) as usize];
    }
}
