//! Checks that a schedule is legal for its nest.

use olc_ir::Axis;
use olc_ir::plan::{Block, Jam, Schedule, Vectors};

use super::{Problem, Setting};

/// The most points in a register tile, which bounds the size of the code.
pub const MAX_TILE: usize = 32;

impl Problem<'_> {
    /// Reads a schedule. An error is words that follow "the schedule".
    pub fn parse(&self, text: &str) -> Result<Schedule, String> {
        let schedule = text.parse()?;
        self.check(&schedule).map(|()| schedule)
    }

    /// Checks that a schedule gives the right result.
    pub fn check(&self, schedule: &Schedule) -> Result<(), String> {
        let ensure = |holds: bool, problem: String| if holds { Ok(()) } else { Err(problem) };
        let free = |axis: Axis| self.body.axes.contains(&axis) && !self.sequential.contains(axis);
        let names = self.body.axes.iter().map(Axis::to_string).collect::<Vec<_>>().join(" ");
        let complete = schedule.order.len() == self.body.axes.len()
            && self.body.axes.iter().all(|axis| schedule.order.contains(axis));
        ensure(complete, format!("must order each of {names} once"))?;
        let ordered = schedule.order.iter().filter(|&&axis| self.sequential.contains(axis)).is_sorted();
        ensure(ordered, "reorders axes whose points depend on each other".into())?;
        for (position, &Block { axis, tiles }) in schedule.blocks.iter().enumerate() {
            let once = schedule.blocks[..position].iter().all(|block| block.axis != axis);
            ensure(free(axis) && once && tiles > 0, format!("cannot cut {axis} into blocks of {tiles}"))?;
        }
        ensure(
            !schedule.parallel || self.setting == Setting::Alone,
            "cannot be parallel inside a tile".into(),
        )?;
        ensure((1..=16).contains(&schedule.unroll), "must unroll by 1 to 16".into())?;
        if let Some(vector @ Vectors { axis, lanes, count }) = schedule.vector {
            let fits = self.lane_bytes_of(vector).is_some();
            ensure(fits && count > 0, format!("cannot run {count} vectors of {lanes} lanes along {axis}"))?;
        }
        if let Some(Jam { axis, count }) = schedule.jam {
            let apart = schedule.vector.is_none_or(|vector| vector.axis != axis);
            ensure(free(axis) && apart && count > 0, format!("cannot jam {count} positions of {axis}"))?;
        }
        let points = schedule.points();
        ensure(
            points <= MAX_TILE,
            format!("has a register tile of {points} points, and the limit is {MAX_TILE}"),
        )
    }
}
