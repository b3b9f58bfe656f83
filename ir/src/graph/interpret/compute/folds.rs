//! Evaluates folds. Sums are kept in f64, so that they are at least as accurate as any order of f32 additions.

use super::product::{self, Factor};
use super::row::{Row, at};
use super::{AxisRun, Evaluator};
use crate::graph::{AxisSet, Binary, Fold, FoldKind, ScalarOp};
use crate::scalar::carried;
use crate::{DType, Number, Tensor};

impl Evaluator<'_> {
    /// Calls `visit` with the point, the first and last terms and the position on the first axis, for
    /// each step of the fold and each point that takes part.
    fn for_each_term(&mut self, fold: &Fold, mut visit: impl FnMut(usize, Number, Number, i64)) {
        let own = AxisSet::of(fold.axes.iter().copied());
        let kept = self.evaluated.len();
        self.for_each_point(&fold.axes, &mut |this| {
            this.guarded(&fold.guards, |this| {
                let first = this.scalar(fold.terms[0]);
                let last = this.scalar(fold.terms[fold.terms.len() - 1]);
                let step = fold.axes.first().map_or(0, |&axis| this.axes[axis].first);
                for point in (0..this.points).filter(|&point| this.is_active(point)) {
                    visit(point, at(&first, point), at(&last, point), step);
                }
            });
            this.forget(kept, |axes| axes.meets(own));
        });
    }

    pub(super) fn plain_product(&mut self, fold: &Fold) -> Row {
        let compute = self.compute;
        let memory = self.memory;
        let axis = fold.axes[0];
        let steps = self.extent(axis);
        if steps == 0 {
            return self.fold(fold);
        }
        let factors = [0, 1].map(|side| {
            let ScalarOp::Read(value, index) = compute.op(fold.terms[side]) else {
                unreachable!("it is plain")
            };
            let Tensor { shape, bytes, .. } = &memory.tensors[value];
            let [start, end] = [0, steps - 1].map(|step| {
                self.axes[axis] = AxisRun { first: step, step: 0 };
                let index: Vec<_> = index.iter().map(|position| self.expr(position)).collect();
                self.address(&index, shape)
            });
            let first = start.at(0);
            let per_point = start.at(1) - first;
            let per_step = (end.at(0) - first) / (steps - 1).max(1);
            Factor { bytes, first, per_point, per_step }
        });
        product::sums(&factors, self.points, steps).into_iter().map(|sum| carried(DType::F32, sum)).collect()
    }

    pub(super) fn sum_pairs(&mut self, fold: &Fold) -> Row {
        let mut totals = vec![0.0; self.points];
        let half = |word: Number, shift: u32| Number::decode(DType::BF16, word.0 >> shift).float();
        self.for_each_term(fold, |point, a, b, _| {
            totals[point] += half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16)
        });
        totals.into_iter().map(|total| carried(DType::F32, total)).collect()
    }

    pub(super) fn fold(&mut self, fold: &Fold) -> Row {
        let dtype = self.compute.dtype(fold.terms[0]);
        let wide = if dtype.is_float() { DType::F64 } else { dtype };
        let mut totals = vec![fold.kind.identity(dtype); self.points];
        match fold.kind {
            FoldKind::Dot(_) if dtype.is_float() => self.for_each_term(fold, |point, a, b, _| {
                totals[point] = Number::from_float(totals[point].float() + a.float() * b.float());
            }),
            FoldKind::Dot(_) if let Some(bytes) = fold.bytes() => {
                self.for_each_term(fold, |point, a, b, _| {
                    let [x, y] = [(a, bytes.0[0]), (b, bytes.0[1])].map(|(word, term)| {
                        let value =
                            |byte: u8| if term.is_signed { i64::from(byte as i8) } else { byte.into() };
                        (word.0 as u32).to_le_bytes().map(value)
                    });
                    let sum: i64 = x.into_iter().zip(y).map(|(x, y)| x * y).sum();
                    totals[point] = Number::decode(DType::I32, (totals[point].int() + sum) as u64);
                })
            }
            FoldKind::Dot(_) if fold.sums_integer_pairs() => self.for_each_term(fold, |point, a, b, _| {
                let half = |word: Number, shift: u32| i64::from((word.0 >> shift) as i16);
                let sum = half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16);
                totals[point] = Number::decode(DType::I32, (totals[point].int() + sum) as u64);
            }),
            FoldKind::Dot(_) => self.for_each_term(fold, |point, a, b, _| {
                totals[point] = Binary::Add.apply(dtype, totals[point], Binary::Mul.apply(dtype, a, b));
            }),
            FoldKind::Arg { max, last } => {
                let mut best: Vec<Option<Number>> = vec![None; self.points];
                let holds = |op: Binary, a: Number, b: Number| op.apply(dtype, a, b).0 != 0;
                let beats = |a: Number, b: Number| {
                    (!holds(Binary::Eq, a, a) && holds(Binary::Eq, b, b))
                        || if max { holds(Binary::Lt, b, a) } else { holds(Binary::Lt, a, b) }
                };
                self.for_each_term(fold, |point, term, _, step| {
                    if best[point]
                        .is_none_or(|best| if last { !beats(best, term) } else { beats(term, best) })
                    {
                        best[point] = Some(term);
                        totals[point] = Number::from_int(step);
                    }
                });
                return totals.into();
            }
            FoldKind::Attention { zero_if_nan } => {
                let mut terms = vec![Vec::new(); self.points];
                self.for_each_term(fold, |point, score, value, _| {
                    terms[point].push((score.float(), value.float()))
                });
                for (total, terms) in totals.iter_mut().zip(terms) {
                    let maximum = terms.iter().fold(f64::NEG_INFINITY, |maximum, term| maximum.max(term.0));
                    let weighted = terms.iter().map(|&(score, value)| (libm::exp(score - maximum), value));
                    let (weight, sum) =
                        weighted.fold((0.0, 0.0), |(weight, sum), (w, value)| (weight + w, sum + w * value));
                    *total =
                        Number::from_float(if weight > 0.0 || !zero_if_nan { sum / weight } else { 0.0 });
                }
            }
            FoldKind::Iterate => {
                let axis = fold.axes[0];
                let mut state = self.scalar(fold.terms[0]);
                let kept = self.evaluated.len();
                self.for_each_point(&[axis], &mut |this| {
                    this.states[axis] = Some(state.clone());
                    state = this.scalar(fold.terms[1]);
                    this.forget(kept, |axes| axes.contains(axis));
                });
                return state;
            }
            _ => {
                let op = fold.kind.combiner();
                self.for_each_term(fold, |point, term, _, _| {
                    totals[point] = op.apply(wide, totals[point], term)
                });
            }
        }
        totals
            .into_iter()
            .map(|total| if dtype.is_float() { carried(dtype, total.float()) } else { total })
            .collect()
    }
}
