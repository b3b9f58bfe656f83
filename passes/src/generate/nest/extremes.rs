//! The steps of a fold that finds the position of an extreme, as in ArgMax.
//!
//! Each lane keeps the best of its own terms, and the lanes are compared at the end.

use olc_ir::graph::{Binary as GraphBinary, FoldKind};
use olc_ir::kernel::{Binary, Builder, Cond, Elem, Type, Unary, Value};
use olc_ir::{DType, Machine};

use crate::generate::{arithmetic, shuffles};

/// A term and its position. A position of -1 says that there is no term yet.
pub type Candidate = [Value; 2];

pub struct Search<'a> {
    machine: &'a Machine,
    /// That of the terms.
    dtype: DType,
    max: bool,
    /// Whether the last of equal terms wins.
    last: bool,
}

impl<'a> Search<'a> {
    pub fn of(kind: FoldKind, dtype: DType, machine: &'a Machine) -> Option<Self> {
        let FoldKind::Arg { max, last } = kind else { return None };
        Some(Self { machine, dtype, max, last })
    }

    fn kind(&self) -> FoldKind {
        if self.max { FoldKind::Max } else { FoldKind::Min }
    }

    pub fn start(&self, b: &mut Builder, ty: Type) -> Candidate {
        let positions = if ty.is_vector() { ty.of(Elem::I32) } else { Type::I64 };
        [arithmetic::constant(b, ty, self.kind().identity(self.dtype)), b.int(positions, -1)]
    }

    /// The better of `best` and a later candidate, which counts only in the lanes of `mask`.
    pub fn step(&self, b: &mut Builder, best: Candidate, new: Candidate, mask: Option<Value>) -> Candidate {
        let (winner, loser) = if self.last { (best[0], new[0]) } else { (new[0], best[0]) };
        let (low, high) = if self.max { (loser, winner) } else { (winner, loser) };
        let mut beats = arithmetic::binary(b, self.machine, GraphBinary::Lt, self.dtype, low, high);
        if self.dtype.is_float() {
            let nan = b.compare(Cond::Ne, winner, winner);
            let number = b.compare(Cond::Eq, loser, loser);
            let only = b.binary(Binary::And, nan, number);
            beats = b.binary(Binary::Or, beats, only);
        }
        let better = if self.last { b.unary(Unary::Not, beats) } else { beats };
        let first = b.compare_imm(Cond::Lt, best[1], 0);
        let taken = b.binary(Binary::Or, better, first);
        let taken = mask.map_or(taken, |mask| b.binary(Binary::And, taken, mask));
        [0, 1].map(|part| b.select(taken, new[part], best[part]))
    }

    /// The `I64` position of the best of `candidates`, or 0 if none has a term. Scalars come one at a time.
    pub fn position(&self, b: &mut Builder, candidates: &[Candidate]) -> Value {
        let position = match *candidates {
            [[_, position]] if !b.ty(position).is_vector() => position,
            _ => self.across_lanes(b, candidates),
        };
        let position = b.convert(position, Elem::I64);
        b.binary_imm(Binary::Max, position, 0)
    }

    fn across_lanes(&self, b: &mut Builder, candidates: &[Candidate]) -> Value {
        let terms: Vec<Value> = candidates.iter().map(|candidate| candidate[0]).collect();
        let extreme = self.reduce(b, &terms, self.kind().combiner(), self.dtype);
        let extreme = b.splat(extreme, b.ty(terms[0]).lanes);
        let none = b.int(b.ty(candidates[0][1]), -1);
        let if_extreme = |&[term, position]: &Candidate| {
            let equal = b.compare(Cond::Eq, term, extreme);
            let nan = b.compare(Cond::Ne, term, term);
            let found = b.binary(Binary::Or, equal, nan);
            b.select(found, position, none)
        };
        let positions: Vec<Value> = candidates.iter().map(if_extreme).collect();
        // Either way, -1 loses to every position.
        match self.last {
            true => self.reduce(b, &positions, GraphBinary::Max, DType::I32),
            false => self.reduce(b, &positions, GraphBinary::Min, DType::U32),
        }
    }

    fn reduce(&self, b: &mut Builder, vectors: &[Value], op: GraphBinary, dtype: DType) -> Value {
        let combine = |b: &mut Builder, x, y| arithmetic::binary(b, self.machine, op, dtype, x, y);
        let whole = vectors[1..].iter().fold(vectors[0], |x, &y| combine(b, x, y));
        shuffles::reduce(b, &[whole], combine)[0]
    }
}
