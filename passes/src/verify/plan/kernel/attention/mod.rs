//! That the tiles of attention take each query once, and that the stages of a tile stream through its keys.

mod hidden;
mod keys;
mod stage;
mod stream;

use olc_ir::graph::Compute;
use olc_ir::plan::{Body, Kernel, Origin, Stage};
use olc_ir::scalar::FoldKind;
use olc_ir::{Axis, Expr};

use self::stage::Attention;
use self::stream::Liberties;
use super::enter_grid;
use crate::verify::Property::Coverage;
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::nest::{self, Digits, Share, Shares, Terms, Translation, share_of};
use crate::verify::plan::views;
use crate::verify::prover::exact;

/// An axis of the attention that an axis of the grid cuts into tiles of `step` positions.
struct Cut {
    axis: Axis,
    tile: Axis,
    step: i64,
}

/// Stages that some tiles run, so many times.
struct Variant<'a> {
    count: Expr,
    /// The number of the repetition.
    repetition: Axis,
    stages: &'a [Stage],
    shares: Shares,
}

/// `body`, which the stages' origins refer to, is to be `compute` by `origin`.
pub fn check(judge: &mut Judge, kernel: &Kernel, compute: &Compute, body: &Body, origin: &Origin) -> Verdict {
    let plan = judge.plan;
    let form = views::unscheduled(compute, |tensor| views::of(plan, tensor))?;
    nest::is_form(judge, body, origin, &form, &Shares::new())?;
    let mut folds = body.folds().filter(|(_, fold)| matches!(fold.kind, FoldKind::Attention { .. }));
    let (Some((result, fold)), None, false) = (folds.next(), folds.next(), body.is_update()) else {
        reject!(Coverage, "it does not attend once")
    };
    let attention = Attention { body, result, fold };

    let outside = judge.points.mark();
    let tile = enter_grid(judge, kernel)?;
    let variants: Vec<Variant> =
        kernel.stages.iter().map(|stage| Variant::new(judge, body, stage)).collect::<Verdict<_>>()?;
    let Some(first) = variants.first() else { reject!(Coverage, "it has no stages") };
    let cuts: Vec<Cut> = tile.iter().map(|&tile| first.cut(body, tile)).collect::<Verdict<_>>()?;
    cover_tile(judge, body, &cuts, &variants)?;
    let mut liberties = Liberties::default();
    for variant in &variants {
        judge.scoped(|judge| {
            judge.points.enter(variant.repetition);
            stream::check(judge, &attention, &variant.shares, variant.stages, &mut liberties)
        })?;
    }

    judge.points.go_back(outside);
    for (cut, grid) in cuts.iter().zip(&kernel.grid) {
        let extent = &body.extents[cut.axis];
        judge.equal(
            Coverage,
            "the number of tiles",
            &grid.count,
            &exact::div(extent + (cut.step - 1), cut.step),
        )?;
    }
    let enforced = enforced_guards(judge, &attention, origin, &form, &liberties)?;
    hidden::check(judge, compute, &enforced, liberties.moves_terms)
}

/// The guards of the unscheduled attention that hold for every key which is scored.
fn enforced_guards(
    judge: &mut Judge,
    attention: &Attention,
    origin: &Origin,
    form: &Body,
    liberties: &Liberties,
) -> Verdict<Vec<Expr>> {
    let digits = Digits::new(judge, attention.body, origin)?;
    let frame = digits.frame(judge, form, &Shares::new(), &[])?;
    let mut terms = Terms::default();
    let mut kept = attention.fold.guards.clone();
    kept.retain(|guard| !liberties.ignored.contains(guard));
    let kept = Translation::new(attention.body, &digits.body).exprs(judge, &mut terms, &kept);
    let mut translation = Translation::new(form, &frame);
    let folds = form.folds().filter(|(_, fold)| fold.kind == attention.fold.kind);
    let guards = folds.flat_map(|(_, fold)| &fold.guards);
    Ok(guards.filter(|guard| kept.contains(&translation.expr(judge, &mut terms, guard))).cloned().collect())
}

impl<'a> Variant<'a> {
    /// Its symbol stays bound.
    fn new(judge: &mut Judge, body: &Body, stage: &'a Stage) -> Verdict<Self> {
        let Stage::Repeat { sym, count, stages } = stage else {
            reject!(Coverage, "a stage is outside the tiles")
        };
        let Some(Stage::Nest(last)) = stages.last() else { reject!(Coverage, "a tile stores nothing") };
        let count = judge.size(count);
        let repetition = judge.points.add_axis(count.clone());
        judge.points.bind(*sym, repetition);
        let digits = Digits::new(judge, &last.body, &last.origin)?;
        let mut shares = Shares::new();
        for &axis in &body.axes {
            shares[axis] = digits.span(judge, axis).map(|span| span.share);
        }
        Ok(Self { count, repetition, stages, shares })
    }

    fn cut(&self, body: &Body, tile: Axis) -> Verdict<Cut> {
        let cut = |&axis: &Axis| {
            let step = self.shares[axis].as_ref()?.start.stride(tile)?.as_const().filter(|&step| step > 0)?;
            Some(Cut { axis, tile, step })
        };
        let Some(cut) = body.axes.iter().find_map(cut) else {
            reject!(NoRaces, "several tiles do the same work")
        };
        Ok(cut)
    }

    /// Claims that, where it runs, it has these shares, and all of each other axis.
    fn has_shares(&self, judge: &mut Judge, body: &Body, wanted: &Shares) -> Verdict {
        judge.scoped(|judge| {
            judge.points.enter(self.repetition);
            body.axes.iter().try_for_each(|&axis| {
                let [own, wanted] = [&self.shares, wanted].map(|shares| share_of(judge, shares, body, axis));
                judge.equal(Coverage, "a tile's first position", &own.start, &wanted.start)?;
                judge.equal(Coverage, "a tile's number of positions", &own.extent, &wanted.extent)
            })
        })
    }
}

/// Claims that some variant does the box of each tile, and that no other tile does any of it.
///
/// A variant may also take the positions along one cut one by one, each with all of another cut's axis. Then the
/// first tile along that does the work of all.
fn cover_tile(judge: &mut Judge, body: &Body, cuts: &[Cut], variants: &[Variant]) -> Verdict {
    let mut own = Shares::new();
    for cut in cuts {
        ensure!(own[cut.axis].is_none(), NoRaces, "two axes of the grid cut {}", cut.axis);
        let start = Expr::from(cut.tile) * cut.step;
        let extent = exact::min(&body.extents[cut.axis] - &start, cut.step);
        own[cut.axis] = Some(Share { start, extent });
    }
    let stepped = |variant: &Variant| {
        cuts.iter().find(|cut| {
            variant.shares[cut.axis].as_ref().is_some_and(|share| share.start.uses(variant.repetition))
        })
    };
    let (plain, stepping): (Vec<&Variant>, Vec<&Variant>) =
        variants.iter().partition(|variant| stepped(variant).is_none());
    plain.iter().try_for_each(|variant| variant.has_shares(judge, body, &own))?;
    let runs: Expr = plain.iter().map(|variant| &variant.count).sum();
    let variant = match stepping[..] {
        [] => return judge.nonnegative(Coverage, "the number of a tile's passes, less one,", &(runs - 1)),
        [variant] => variant,
        _ => reject!(NoRaces, "several variants take queries one by one"),
    };

    let is_whole =
        |cut: &&Cut| variant.shares[cut.axis].as_ref().is_some_and(|share| !share.start.uses(cut.tile));
    let (Some(queries), Some(heads)) = (stepped(variant), cuts.iter().find(is_whole)) else {
        reject!(Coverage, "a variant takes queries one by one, but for one head")
    };
    ensure!(!runs.uses(heads.tile), NoRaces, "heads that are taken together differ in their variants");
    let tile = share_of(judge, &own, body, queries.axis);
    own[heads.axis] = None;
    own[queries.axis] = Some(Share { start: tile.start + variant.repetition, extent: Expr::ONE });
    variant.has_shares(judge, body, &own)?;
    let head = Expr::from(heads.tile);
    let cases =
        [(vec![-&runs, -&head], tile.extent), (vec![runs - 1], Expr::ZERO), (vec![head - 1], Expr::ZERO)];
    cases.into_iter().try_for_each(|(guards, count)| {
        judge.scoped(|judge| {
            guards.into_iter().for_each(|guard| judge.points.assume(guard));
            judge.equal(Coverage, "the number of queries that are taken one by one", &variant.count, &count)
        })
    })
}
