//! That the blocks, runs and register tiles of a nest cover each position of each axis once.

use olc_ir::plan::{Blocks, Loop, Nest, Piece};
use olc_ir::scalar::FoldKind;
use olc_ir::{Axis, Expr};

use super::tails;
use crate::verify::Property::{Bounds, Coverage, NoRaces};
use crate::verify::plan::claims::{Judge, Positions, Remainders, Verdict, ensure};
use crate::verify::prover::exact;

/// `point` is any point of the body's axes.
pub fn check(judge: &mut Judge, nest: &Nest, point: &Positions) -> Verdict {
    check_axes(nest)?;
    for each in &nest.loops {
        runs(judge, nest, each)?;
        for stretch in stretches(each).iter().filter(|stretch| !stretch.guards.is_empty()) {
            judge.scoped(|judge| untested_guards(judge, each.axis, stretch, point))?;
        }
        judge.scoped(|judge| pieces(judge, each, point))?;
        if let Some(cut) = &each.blocks {
            blocks(judge, each, cut)?;
        }
    }
    Ok(())
}

/// Claims that the schedule names the right axes, each once.
fn check_axes(nest: &Nest) -> Verdict {
    let Nest { body, schedule, loops, .. } = nest;
    let is_ordered = schedule.order.len() == body.axes.len()
        && body.axes.iter().all(|axis| schedule.order.contains(axis))
        && loops.iter().map(|each| &each.axis).eq(&schedule.order);
    ensure!(is_ordered, Coverage, "it does not have one loop for each axis");
    let cuts = |each: &Loop| schedule.blocks.iter().filter(|block| block.axis == each.axis).count();
    let is_cut = loops.iter().all(|each| cuts(each) == usize::from(each.blocks.is_some()))
        && schedule.blocks.iter().all(|block| body.axes.contains(&block.axis));
    ensure!(is_cut, NoRaces, "its tasks are not the blocks of its loops");
    if let Some(vector) = schedule.vector {
        let is_summed = body.folds().any(|(_, fold)| {
            fold.axes.last() == Some(&vector.axis)
                && !matches!(fold.kind, FoldKind::Iterate | FoldKind::Attention { .. })
        });
        let is_free = is_summed || body.axes.contains(&vector.axis);
        ensure!(is_free && vector.width() > 0, Coverage, "vectors cannot run along {}", vector.axis);
    }
    if let Some(jam) = schedule.jam {
        let is_apart = schedule.vector.is_none_or(|vector| vector.axis != jam.axis);
        ensure!(is_apart && body.axes.contains(&jam.axis), Coverage, "{} cannot be jammed", jam.axis);
    }
    ensure!(schedule.unroll > 0, Coverage, "its folds take no step");
    Ok(())
}

/// Claims that the runs follow each other from the start of the axis to its end.
fn runs(judge: &mut Judge, nest: &Nest, each: &Loop) -> Verdict {
    let vector = nest.schedule.vector.filter(|vector| vector.axis == each.axis);
    let jam = nest.schedule.jam.filter(|jam| jam.axis == each.axis);
    let most = vector.map_or(jam.map_or(1, |jam| jam.count.into()), |vector| vector.width());
    let extent = judge.size(&nest.body.extents[each.axis]);
    judge.scoped(|judge| {
        judge.points.assume(extent.clone());
        let mut reached = Expr::ZERO;
        for run in &each.runs {
            ensure!((1..=most).contains(&run.size), Coverage, "a tile cannot have {} positions", run.size);
            let count = judge.size(&run.count);
            judge.nonnegative(Coverage, "the number of tiles in a run", &count)?;
            let start = judge.size(&run.start);
            judge.scoped(|judge| {
                let number = tails::number_of(&count);
                let is_plain = judge.points.interval(number).low >= 0
                    && judge.attempt(|judge| {
                        judge.points.assume(number - 1);
                        judge.equal(Coverage, "", &start, &reached)
                    });
                judge.points.assume(&count - 1);
                let reached = if is_plain { &start } else { &reached };
                judge.equal(Coverage, "the start of a run", &start, reached)
            })?;
            let room = count * run.size;
            if !run.ragged {
                reached = tails::joined(&(reached + room));
                continue;
            }
            let is_masked = vector.is_some_and(|vector| run.size == vector.lanes.into());
            ensure!(is_masked, Bounds, "a ragged run is not of single vectors");
            let positions = run.positions.as_ref().map_or(&extent - &reached, |own| judge.size(own));
            judge.nonnegative(Bounds, "the length of a ragged run", &positions)?;
            judge.at_most(Coverage, "the length of a ragged run", &positions, &room)?;
            // A vector with no lane on would still load what all lanes share.
            judge.at_most(Bounds, "the end of a ragged run", &room, &(&positions + (run.size - 1)))?;
            reached = tails::joined(&(reached + positions));
        }
        judge.equal(Coverage, "the end of a loop", &reached, &extent)
    })
}

/// Runs with the same guards, of which each starts where the last ends. Their lengths are the digits of their sum,
/// which is far easier to reason about.
struct Stretch<'a> {
    start: Expr,
    length: Expr,
    guards: &'a [Expr],
}

fn stretches(each: &Loop) -> Vec<Stretch<'_>> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for run in &each.runs {
        let guards = each.guards_in(run);
        let length = run.positions.clone().filter(|_| run.ragged).unwrap_or_else(|| &run.count * run.size);
        match stretches.last_mut() {
            Some(last) if last.guards == guards && &last.start + &last.length == run.start => {
                last.length = &last.length + length
            }
            _ => stretches.push(Stretch { start: run.start.clone(), length, guards }),
        }
    }
    stretches
}

/// Claims that the guards which some runs do not test hold throughout them. No run may have a negative length.
fn untested_guards(judge: &mut Judge, axis: Axis, stretch: &Stretch, point: &Positions) -> Verdict {
    let length = judge.size(&stretch.length);
    let joined = judge.simplify(&length, Remainders::Expand);
    let length = if joined.size() < length.size() { joined } else { length };
    let mut point = point.clone();
    point[axis] = judge.size(&stretch.start) + judge.enter(length);
    for guard in stretch.guards {
        judge.nonnegative(Bounds, "a guard that a run does not test", &judge.place(guard, &point))?;
    }
    Ok(())
}

/// Claims that each call equals its steady form wherever the guards of an inner run hold.
fn pieces(judge: &mut Judge, each: &Loop, point: &Positions) -> Verdict {
    if each.pieces.is_empty() {
        return Ok(());
    }
    for guard in &each.guards {
        judge.points.assume(judge.place(guard, point));
    }
    for Piece { call, steady } in &each.pieces {
        let [call, steady] = [call, steady].map(|side| judge.place(side, point));
        judge.equal(Coverage, "a position away from the borders", &steady, &call)?;
    }
    Ok(())
}

/// Claims that each tile is in just one block.
fn blocks(judge: &mut Judge, each: &Loop, blocks: &Blocks) -> Verdict {
    let tiles = judge.size(&each.tiles());
    let count = judge.size(&blocks.count);
    let edge = |judge: &Judge, edge: &Expr, block: &Expr| {
        let mut at = Positions::new();
        at[each.axis] = block.clone();
        judge.place(edge, &at)
    };
    judge.scoped(|judge| {
        judge.points.assume(tiles.clone());
        judge.nonnegative(Coverage, "the number of blocks", &count)?;
        judge.points.assume(&tiles - 1);
        judge.nonnegative(Coverage, "the number of the last block", &(&count - 1))
    })?;
    judge.scoped(|judge| {
        let block = judge.enter(count.clone());
        let [first, end] = [&blocks.first, &blocks.end].map(|own| edge(judge, own, &block));
        // Quotients of a dividend that grows from 0 to `count * tiles` cut the tiles into ranges.
        let is_even = judge.attempt(|judge| {
            judge.equal(NoRaces, "", &first, &exact::div(&block * &tiles, &count))?;
            judge.equal(NoRaces, "", &end, &exact::div((&block + 1) * &tiles, &count))
        });
        if is_even {
            judge.proved(NoRaces);
            return Ok(());
        }
        judge.equal(Coverage, "the first tile", &edge(judge, &blocks.first, &Expr::ZERO), &Expr::ZERO)?;
        judge.equal(
            Coverage,
            "the end of the last block",
            &edge(judge, &blocks.end, &(&count - 1)),
            &tiles,
        )?;
        judge.at_most(NoRaces, "the start of a block", &first, &end)?;
        judge.points.assume(&count - 2 - &block);
        judge.equal(NoRaces, "the end of a block", &end, &edge(judge, &blocks.first, &(&block + 1)))
    })
}
