//! Guesses the sizes of a run, for choices that turn on whether its tensors outgrow the caches.
//!
//! A schedule must suit a batch of any size, and so takes it to be large. But tiles that are worth while only for a
//! large batch would leave a batch of one with too few, so here it is small. A signal is long.

use olc_ir::graph::{Graph, Value};
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::FxHashMap;

use crate::estimate;

const BATCH: i64 = 1;
/// The length of a signal, which is the last dimension of an input of floats that has at most so many.
const SAMPLES: i64 = 1 << 15;
const SIGNAL_RANK: usize = 3;

pub struct Typical(FxHashMap<Sym, i64>);

impl Typical {
    pub fn of(graph: &Graph) -> Self {
        let mut sizes = FxHashMap::default();
        for port in &graph.inputs {
            let info = &graph.values[port.value];
            let rank = info.shape.len();
            for (dimension, size) in info.shape.iter().enumerate() {
                let Some(sym) = size.as_sym() else { continue };
                let guess = match dimension {
                    _ if sym.guess.is_some() => estimate::typical(sym),
                    _ if dimension + 1 == rank && rank <= SIGNAL_RANK && info.dtype.is_float() => SAMPLES,
                    0 if rank > 1 => BATCH,
                    _ => estimate::typical(sym),
                };
                let guess = sym.range.most().unwrap_or(sym.range.nearest(guess));
                sizes.entry(sym).and_modify(|size: &mut i64| *size = guess.min(*size)).or_insert(guess);
            }
        }
        let mut typical = Self(sizes);
        for (&sym, definition) in &graph.derived {
            typical.0.insert(sym, typical.size(definition) as i64);
        }
        typical
    }

    pub fn size(&self, expr: &Expr) -> f64 {
        let mut guess = |atom: &Atom| match atom {
            Atom::Sym(sym) => self.0.get(sym).map(|&size| size.into()),
            _ => None,
        };
        estimate::size(&expr.substitute(&mut guess)).max(1.0)
    }

    pub fn bytes(&self, graph: &Graph, tensor: Value) -> f64 {
        let info = &graph.values[tensor];
        info.shape.iter().map(|size| self.size(size)).product::<f64>() * info.dtype.bytes() as f64
    }
}
