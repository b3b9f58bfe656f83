//! What is known of the integer scalars of one compute.

use olc_ir::graph::{Binary, Compute, Fold, FoldKind, Scalar, ScalarOp};
use olc_ir::{Atom, Axis, DType, Expr};
use rustc_hash::{FxHashMap, FxHashSet};

use super::contents::Contents;
use super::known::{Alternative, Known, conditions, range_of};
use super::tables::{Column, Step};
use crate::verify::graph::sites::uses_data;
use crate::verify::prover::interval::Interval;
use crate::verify::prover::{Domain, exact};

/// What sizes and positions are taken to stay within: no run gets through as many points.
pub(super) const SIZES: Interval = Interval { low: -(1 << 56), high: 1 << 56 };
/// How often the range of a recurrence's state may grow before it is given up.
const GROWTH_ROUNDS: usize = 4;
/// The longest chain of scalars that is followed, which bounds recursion.
const MAX_DEPTH: usize = 64;

/// How much is found out about an element that is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Insight {
    /// Only what its type says, which costs nothing.
    Types,
    /// What the constant holds, or what the node that makes the tensor can give.
    Contents,
}

pub struct Formulas<'a> {
    compute: &'a Compute,
    insight: Insight,
    found: FxHashMap<Scalar, Known>,
    /// The range of the state of each recurrence, by its axis.
    states: FxHashMap<Axis, Interval>,
    distrusted: FxHashSet<Scalar>,
    depth: usize,
}

impl<'a> Formulas<'a> {
    pub fn new(compute: &'a Compute, insight: Insight) -> Self {
        Self {
            compute,
            insight,
            found: FxHashMap::default(),
            states: FxHashMap::default(),
            distrusted: FxHashSet::default(),
            depth: 0,
        }
    }

    pub fn insight(&self) -> Insight {
        self.insight
    }

    /// From now on, a read may give anything of its type.
    pub fn distrust(&mut self, read: Scalar) {
        self.distrusted.insert(read);
        self.found.clear();
        self.states.clear();
    }

    /// Replaces the scalars in `position` and in the guards of `domain` by their formulas, and adds what holds of
    /// those to the guards. Returns the position.
    pub fn explain(&mut self, contents: &mut Contents, domain: &mut Domain, position: &Expr) -> Known {
        let position = self.expr(contents, position);
        let guards: Vec<Known> = domain.guards.iter().map(|guard| self.expr(contents, guard)).collect();
        domain.guards = conditions(guards.iter().chain([&position]));
        domain.guards.extend(guards.into_iter().map(|guard| guard.value));
        position
    }

    /// An expression over unbounded integers, like all that the prover is given.
    fn expr(&mut self, contents: &mut Contents, expr: &Expr) -> Known {
        let mut parts: FxHashMap<Scalar, Known> = FxHashMap::default();
        let value = exact::substitute(expr, &mut |atom| match *atom {
            Atom::Scalar(scalar) => {
                Some(parts.entry(scalar).or_insert_with(|| self.scalar(contents, scalar)).value.clone())
            }
            _ => None,
        });
        let range = Interval::of(expr, &mut |leaf| match leaf {
            Atom::Scalar(scalar) => parts[scalar].range,
            Atom::Axis(axis) => {
                Interval::new(0, contents.size_range(&self.compute.extents[*axis]).high.max(1) - 1)
            }
            _ => contents.size_range(&leaf.clone().into()),
        });
        Known { value, holds: conditions(parts.values()), range, column: None }
    }

    /// It must be an integer or a `Bool`.
    pub fn scalar(&mut self, contents: &mut Contents, scalar: Scalar) -> Known {
        if let Some(known) = self.found.get(&scalar) {
            return known.clone();
        }
        self.depth += 1;
        let known = if self.depth <= MAX_DEPTH { self.work_out(contents, scalar) } else { None };
        self.depth -= 1;
        let known = known.unwrap_or_else(|| contents.unknowns.any_in(range_of(self.compute.dtype(scalar))));
        self.found.insert(scalar, known.clone());
        known
    }

    fn integer(&mut self, contents: &mut Contents, scalar: Scalar) -> Option<Known> {
        (!self.compute.dtype(scalar).is_float()).then(|| self.scalar(contents, scalar))
    }

    /// `None` if its type is all that is known.
    fn work_out(&mut self, contents: &mut Contents, scalar: Scalar) -> Option<Known> {
        let compute = self.compute;
        let dtype = compute.dtype(scalar);
        Some(match compute.op(scalar) {
            ScalarOp::Const(number) if dtype == DType::U64 => {
                contents.unknowns.any_in(Interval::point(number.0))
            }
            ScalarOp::Const(number) => contents.unknowns.any_in(Interval::point(number.int())),
            ScalarOp::Index(expr) => self.index(contents, expr)?,
            ScalarOp::Read(tensor, index) => {
                // An update reads what its earlier points have stored.
                let is_settled = compute.stores.iter().all(|store| store.target != *tensor);
                if self.insight == Insight::Types || !is_settled || self.distrusted.contains(&scalar) {
                    return None;
                }
                contents.element(*tensor, index)
            }
            ScalarOp::Unary(op, a) => {
                let a = self.integer(contents, *a)?;
                contents.unknowns.unary(*op, dtype, &a)
            }
            ScalarOp::Binary(op, a, b) => self.binary(contents, *op, dtype, [*a, *b])?,
            ScalarOp::Select(cond, a, b) => {
                let [cond, a, b] = [cond, a, b].map(|&operand| self.scalar(contents, operand));
                let then = Alternative { known: a, given: vec![&cond.value - 1] };
                let otherwise = Alternative { known: b, given: vec![-&cond.value] };
                contents.unknowns.either(vec![then, otherwise], cond.holds)
            }
            ScalarOp::Cast(a) | ScalarOp::Bitcast(a) => {
                let a = self.integer(contents, *a).filter(|a| range_of(dtype).contains(a.range))?;
                Known { column: None, ..a }
            }
            ScalarOp::When { guards, then, otherwise } => {
                let guards: Vec<Known> = guards.iter().map(|guard| self.expr(contents, guard)).collect();
                let all = exact::all(guards.iter().map(|guard| guard.value.clone()));
                let otherwise =
                    Alternative { known: self.scalar(contents, *otherwise), given: vec![-&all - 1] };
                let then = Alternative { known: self.scalar(contents, *then), given: vec![all] };
                contents.unknowns.either(vec![then, otherwise], conditions(&guards))
            }
            ScalarOp::Checked { limit, .. } => {
                let limit = self.expr(contents, limit);
                let mut position =
                    contents.unknowns.position(&limit.value, limit.range.high.min(i64::MAX.into()));
                position.holds.extend(limit.holds);
                position
            }
            ScalarOp::Fold(fold) => self.fold(contents, fold, dtype)?,
            ScalarOp::State(axis) => {
                let (_, fold) = compute.folds().find(|(_, fold)| fold.axes == [*axis])?;
                let range = self.state(contents, fold, dtype);
                contents.unknowns.any_in(range)
            }
            ScalarOp::TextLength(_) => contents.unknowns.any_in(SIZES.intersect(Interval::NATURAL)),
            _ => return None,
        })
    }

    /// Arithmetic on sizes is taken not to wrap, but arithmetic on data is not.
    fn index(&mut self, contents: &mut Contents, expr: &Expr) -> Option<Known> {
        let known = self.expr(contents, expr);
        let range = match uses_data([expr]) {
            true => Some(known.range).filter(|&range| range_of(DType::I64).contains(range))?,
            false => known.range.intersect(contents.size_range(expr)),
        };
        Some(contents.unknowns.formula(known.value, known.holds, range))
    }

    fn binary(
        &mut self,
        contents: &mut Contents,
        op: Binary,
        dtype: DType,
        [a, b]: [Scalar; 2],
    ) -> Option<Known> {
        let left = self.integer(contents, a)?;
        let right = self.integer(contents, b)?;
        let known = contents.unknowns.binary(op, dtype, &left, &right);
        let (Some(column), &ScalarOp::Const(operand), false) =
            (left.column, self.compute.op(b), op.compares())
        else {
            return Some(known);
        };
        let column = Column { steps: [column.steps, vec![Step { op, operand }]].concat(), ..column };
        // These scatter their results, so the ends of a range say little.
        let scatters = matches!(op, Binary::And | Binary::Or | Binary::Xor | Binary::Rem);
        Some(if scatters { contents.any_of(column) } else { Known { column: Some(column), ..known } })
    }

    fn fold(&mut self, contents: &mut Contents, fold: &Fold, dtype: DType) -> Option<Known> {
        let compute = self.compute;
        let axes = || fold.axes.iter().map(|&axis| (axis, &compute.extents[axis]));
        match fold.kind {
            FoldKind::Arg { .. } => {
                let (_, extent) = axes().next()?;
                Some(contents.unknowns.position(extent, contents.size_range(extent).high))
            }
            FoldKind::Iterate => {
                let range = self.state(contents, fold, dtype);
                Some(contents.unknowns.any_in(range))
            }
            FoldKind::Max | FoldKind::Min => {
                let term = self.integer(contents, fold.terms[0])?;
                let term = contents.unknowns.at_some_point(term, axes());
                let is_empty = exact::any(axes().map(|(_, extent)| -extent));
                if fold.guards.is_empty() && is_empty == -1 {
                    return Some(term);
                }
                let identity =
                    if fold.kind == FoldKind::Max { range_of(dtype).low } else { range_of(dtype).high };
                let given = if fold.guards.is_empty() { vec![is_empty] } else { Vec::new() };
                let mut empty =
                    Alternative { known: contents.unknowns.any_in(Interval::point(identity)), given };
                // A formula cannot hold the ends of the widest types.
                let value = &empty.known.value;
                empty.given.push(if identity > 0 {
                    value - identity.min(SIZES.high) as i64
                } else {
                    -value + identity.max(SIZES.low) as i64
                });
                Some(contents.unknowns.either(vec![term.into(), empty], Vec::new()))
            }
            FoldKind::Sum => {
                let term = self.integer(contents, fold.terms[0])?.range.hull(Interval::point(0));
                let points: Expr = axes().map(|(_, extent)| exact::max(extent, 0)).product();
                let range = term * Interval::new(0, contents.size_range(&points).high);
                if !range_of(dtype).contains(range) {
                    return None;
                }
                let mut sum = contents.unknowns.any_in(range);
                sum.holds.push(points * i64::try_from(term.high).ok()? - &sum.value);
                Some(sum)
            }
            _ => None,
        }
    }

    /// A range that holds the first state of a recurrence, and that no step leaves.
    fn state(&mut self, contents: &mut Contents, fold: &Fold, dtype: DType) -> Interval {
        let axis = fold.axes[0];
        if let Some(&range) = self.states.get(&axis) {
            return range;
        }
        let mut range = self.scalar(contents, fold.terms[0]).range;
        for round in 0.. {
            // What is found under a guess is forgotten with it.
            let found = self.found.clone();
            let states = self.states.clone();
            self.states.insert(axis, range);
            let next = self.scalar(contents, fold.terms[1]).range;
            self.found = found;
            self.states = states;
            if range.contains(next) {
                break;
            }
            range = if round < GROWTH_ROUNDS { range.hull(next) } else { range_of(dtype).hull(next) };
        }
        self.states.insert(axis, range);
        range
    }
}
