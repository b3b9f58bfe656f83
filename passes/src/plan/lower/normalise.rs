//! Gives a body the fewest axes on which its addresses are linear, outermost first.

use cranelift_entity::SecondaryMap;
use olc_ir::plan::{Body, Buffers, Copier, Op, Writer};
use olc_ir::scalar::{FoldKind, Renaming, keep_reads};
use olc_ir::{Atom, Axis, Expr, Func, Machine};

use super::draft::Draft;
use crate::estimate;
use crate::plan::vectors::{is_packable, spread};

/// An axis, and the extent of the inner of the two that it is to become.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Split {
    axis: Axis,
    by: Expr,
}

/// Two neighbouring axes that every expression steps through as if they were one.
#[derive(Clone, Copy)]
struct Merge {
    outer: Axis,
    inner: Axis,
}

/// The axes of `draft` must still be its digits.
pub fn normalise(buffers: &Buffers, machine: &Machine, mut draft: Draft) -> Draft {
    let lanes = machine.lanes(4);
    while let Some((body, renaming)) = splits(&draft.body)
        .into_iter()
        .filter(|split| !split.leaves_lanes_idle(buffers, &draft.body, lanes))
        .map(|split| split.apply(&draft.body))
        .find(|(body, _)| divisions(body) < divisions(&draft.body))
    {
        draft = Draft::new(body, draft.origin.role, draft.positions().then(&renaming));
    }
    sort_axes(buffers, &mut draft.body, lanes);
    while let Some(merge) = Merge::find(&draft.body) {
        // The inner axis runs on past its end, through what the outer one covered.
        merge.apply(&mut draft, |position| [Expr::ZERO, position.clone()]);
    }
    let Body { axes, extents, .. } = &mut draft.body;
    axes.retain(|&axis| extents[axis] != 1);
    let (body, renaming) = draft.body.rewrite_renaming(&mut keep_reads);
    rename(&mut draft, body, &renaming);
    draft
}

/// Makes one axis of two, which are then its quotient and its remainder.
pub fn merge_with_digits(mut draft: Draft, [outer, inner]: [Axis; 2]) -> Draft {
    let radix = draft.body.extents[inner].clone();
    Merge { outer, inner }
        .apply(&mut draft, |position| [position.div_floor(&radix), position.modulo(&radix)]);
    draft
}

/// Makes two axes of one of the index space, of which the second starts with `digit`.
pub fn split_before_digit(mut draft: Draft, axis: Axis, digit: Axis) -> Draft {
    let digits = draft.origin.axes[axis].clone();
    let parts: [&[Axis]; 2] = digits.split_at(digits.iter().take_while(|&&own| own != digit).count()).into();
    let extents = parts.map(|part| part.iter().map(|&own| &draft.origin.digits[own]).product::<Expr>());
    let depth = draft.body.axes.iter().take_while(|&&own| own != axis).count();
    let (body, renaming) =
        reindex(&draft.body, &[axis], &extents, |new| vec![&new[0] * &extents[1] + &new[1]]);
    rename(&mut draft, body, &renaming);
    for (&new, part) in draft.body.axes[depth..].iter().zip(parts) {
        draft.origin.axes[new] = part.to_vec();
    }
    draft
}

/// Replaces the body by a copy in which each axis has become one axis, or is gone.
fn rename(draft: &mut Draft, body: Body, renaming: &Renaming) {
    let mut axes = SecondaryMap::<Axis, Vec<Axis>>::new();
    for (old, digits) in draft.origin.axes.iter() {
        if let Some(new) = renaming.axes[old].as_ref().and_then(Expr::as_axis) {
            axes[new].clone_from(digits);
        }
    }
    draft.origin.axes = axes;
    draft.body = body;
}

fn divisions(body: &Body) -> usize {
    let mut count = 0;
    for expr in body.exprs() {
        expr.visit(|atom| {
            count += usize::from(matches!(atom, Atom::Call(Func::Div | Func::Mod, _)) && atom.varies())
        });
    }
    count
}

/// The lists of axes that can be split, reordered and merged: the index space's, and those of most folds.
fn spaces(body: &Body) -> impl Iterator<Item = &Vec<Axis>> {
    let ordered =
        |kind| matches!(kind, FoldKind::Arg { .. } | FoldKind::Attention { .. } | FoldKind::Iterate);
    body.folds().filter(move |(_, fold)| !ordered(fold.kind)).map(|(_, fold)| &fold.axes).chain([&body.axes])
}

/// The splits that would each take an axis out of a division.
fn splits(body: &Body) -> Vec<Split> {
    let mut found = Vec::new();
    for expr in body.exprs() {
        expr.visit(|atom| {
            let Atom::Call(Func::Div | Func::Mod, args) = atom else { return };
            let (dividend, divisor) = &**args;
            for &axis in spaces(body).flatten() {
                let stride = dividend.stride(axis).filter(|stride| *stride != 0);
                let by = stride.and_then(|stride| divisor.div_exact(&stride));
                let fits = |by: &Expr| {
                    *by != 1
                        && by.is_nonnegative()
                        && body.extents[axis].div_exact(by).is_some_and(|outer| outer != 1)
                };
                found.extend(by.filter(fits).map(|by| Split { axis, by }));
            }
        });
    }
    found.sort();
    found.dedup();
    found
}

/// A copy of `body` with new axes of `extents` in place of those `replaced`, which are at `positions` of them.
fn reindex(
    body: &Body,
    replaced: &[Axis],
    extents: &[Expr],
    positions: impl FnOnce(&[Expr]) -> Vec<Expr>,
) -> (Body, Renaming) {
    let mut writer = Writer::default();
    let mut copier = Copier::at(body, &[]);
    let mut new = Vec::new();
    for &axis in &body.axes {
        if axis == replaced[0] {
            new = extents.iter().map(|extent| writer.outer_axis(extent.clone())).collect();
        } else if !replaced.contains(&axis) {
            copier.bind(axis, writer.outer_axis(body.extents[axis].clone()));
        }
    }
    if new.is_empty() {
        new = extents.iter().map(|extent| writer.axis(extent.clone()).into()).collect();
    }
    replaced.iter().zip(positions(&new)).for_each(|(&axis, position)| copier.bind(axis, position));
    writer.copy_stores(&mut copier, &mut keep_reads);
    let (copy, finishing) = writer.finish_renaming(None);
    (copy, copier.into_renaming().then(&finishing))
}

impl Split {
    /// Whether it would leave parts shorter than a vector, where vectors along the whole axis are full.
    fn leaves_lanes_idle(&self, buffers: &Buffers, body: &Body, lanes: usize) -> bool {
        let is_free = |read| is_packable(buffers, body, read);
        self.by.as_const().is_some_and(|by| by < lanes as i64)
            && (spread::fills_vectors(body, self.axis, lanes, is_free)
                || spread::fills_narrow_vectors(body, self.axis, lanes))
    }

    fn apply(&self, body: &Body) -> (Body, Renaming) {
        let extents = [body.extents[self.axis].div_floor(&self.by), self.by.clone()];
        reindex(body, &[self.axis], &extents, |new| vec![&new[0] * &self.by + &new[1]])
    }
}

impl Merge {
    fn find(body: &Body) -> Option<Self> {
        let is_linear = |&Self { outer, inner }: &Self| {
            body.exprs().all(|expr| match (expr.stride(outer), expr.stride(inner)) {
                (Some(far), Some(near)) => far == near * &body.extents[inner],
                _ => false,
            })
        };
        spaces(body).find_map(|axes| {
            let long: Vec<Axis> = axes.iter().copied().filter(|&axis| body.extents[axis] != 1).collect();
            long.windows(2).map(|pair| Self { outer: pair[0], inner: pair[1] }).find(is_linear)
        })
    }

    /// `positions` gives those of the two axes, from that along the new one.
    fn apply(self, draft: &mut Draft, positions: impl FnOnce(&Expr) -> [Expr; 2]) {
        let both = [self.outer, self.inner];
        let extent = draft.body.volume(both);
        let (body, renaming) = reindex(&draft.body, &both, &[extent], |new| positions(&new[0]).into());
        let digits = both.map(|axis| draft.origin.axes[axis].clone()).concat();
        let mut merged = None;
        renaming.axes[self.inner].iter().for_each(|position| {
            position.visit(|atom| merged = merged.or(Expr::from(atom.clone()).as_axis()))
        });
        rename(draft, body, &renaming);
        if let Some(axis) = merged {
            draft.origin.axes[axis] = digits;
        }
    }
}

/// Orders the index space as the first store lies in memory, and each fold as its first operand that is not constant.
fn sort_axes(buffers: &Buffers, body: &mut Body, lanes: usize) {
    let extents = body.extents.clone();
    let sort = |axes: &mut Vec<Axis>, address: &Expr| {
        let stride = |axis: Axis| {
            Some(estimate::stride(address, axis, &extents[axis]))
                .filter(|&stride| stride > 0.0)
                .unwrap_or(f64::MAX)
        };
        axes.sort_by(|&a, &b| stride(b).total_cmp(&stride(a)));
    };
    sort(&mut body.axes, &body.stores[0].index);
    for scalar in body.scalars.keys() {
        let cone = if matches!(body.op(scalar), Op::Fold(_)) { body.cone([scalar]) } else { continue };
        let reads = body.reads().filter(|(read, ..)| cone[*read]);
        let lead = reads.min_by_key(|(_, buffer, _)| buffers[*buffer].is_constant());
        let address = lead.map(|(.., address)| address.clone());
        if let (Op::Fold(fold), Some(address)) = (&mut body.scalars[scalar].0, address) {
            sort(&mut fold.axes, &address);
            // Neighbouring windows share the shuffles of a spread read, so their taps go inside the channels.
            if let (Some(&channel), [_, .., taps, within]) = (body.axes.last(), &mut fold.axes[..])
                && spread::spreads(&address, channel, lanes)
                && address.stride(*within).is_some_and(|stride| stride == 1)
            {
                std::mem::swap(taps, within);
            }
        }
    }
}
