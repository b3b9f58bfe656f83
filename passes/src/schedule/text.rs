//! The text form of a schedule, and the check that one is legal.
//!
//! `vector i1 16x4; jam i0 6; unroll 4; blocks i0/32 i1/1; order i1 i0; parallel; prefetch`

use std::fmt;

use olc_ir::Axis;

use super::{Jam, Problem, Schedule, Setting, Vectors};

/// The most points in a register tile, which bounds the size of the code.
const MAX_TILE: usize = 32;

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |name: &str, items: Vec<String>| {
            (!items.is_empty()).then(|| format!("{name} {}", items.join(" ")))
        };
        let clauses = [
            Some(self.vector.map_or("scalar".into(), |vector| {
                format!("vector {} {}x{}", vector.axis, vector.lanes, vector.count)
            })),
            self.jam.map(|jam| format!("jam {} {}", jam.axis, jam.count)),
            (self.unroll > 1).then(|| format!("unroll {}", self.unroll)),
            list("blocks", self.blocks.iter().map(|(axis, tiles)| format!("{axis}/{tiles}")).collect()),
            list("order", self.order.iter().map(Axis::to_string).collect()),
            self.parallel.then(|| "parallel".into()),
            self.prefetch.then(|| "prefetch".into()),
        ];
        f.write_str(&clauses.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

fn axis(word: &str) -> Option<Axis> {
    Some(Axis::from_u32(word.strip_prefix('i')?.parse::<u8>().ok().filter(|&number| number < 128)?.into()))
}

fn read_clause(schedule: &mut Schedule, clause: &str) -> Option<()> {
    match clause.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["scalar"] => {}
        ["parallel"] => schedule.parallel = true,
        ["prefetch"] => schedule.prefetch = true,
        ["unroll", count] => schedule.unroll = count.parse().ok()?,
        ["jam", along, count] => schedule.jam = Some(Jam { axis: axis(along)?, count: count.parse().ok()? }),
        ["vector", along, shape] => {
            let (lanes, count) = shape.split_once('x')?;
            schedule.vector =
                Some(Vectors { axis: axis(along)?, lanes: lanes.parse().ok()?, count: count.parse().ok()? });
        }
        ["order", ref axes @ ..] => {
            schedule.order = axes.iter().map(|word| axis(word)).collect::<Option<_>>()?
        }
        ["blocks", ref blocks @ ..] => {
            let block = |word: &&str| {
                word.split_once('/').and_then(|(along, tiles)| Some((axis(along)?, tiles.parse().ok()?)))
            };
            schedule.blocks = blocks.iter().map(block).collect::<Option<_>>()?;
        }
        _ => return None,
    }
    Some(())
}

impl Problem<'_> {
    /// Reads a schedule. An error is words that follow "the schedule".
    pub fn parse(&self, text: &str) -> Result<Schedule, String> {
        let mut schedule = Schedule { unroll: 1, ..Schedule::default() };
        for clause in text.split(';') {
            read_clause(&mut schedule, clause)
                .ok_or_else(|| format!("has a clause that cannot be read: \"{}\"", clause.trim()))?;
        }
        self.check(&schedule).map(|()| schedule)
    }

    /// Checks that a schedule gives the right result.
    pub fn check(&self, schedule: &Schedule) -> Result<(), String> {
        let ensure = |holds: bool, problem: String| if holds { Ok(()) } else { Err(problem) };
        let free = |axis: Axis| self.compute.axes.contains(&axis) && !self.sequential.contains(axis);
        let names = self.compute.axes.iter().map(Axis::to_string).collect::<Vec<_>>().join(" ");
        let complete = schedule.order.len() == self.compute.axes.len()
            && self.compute.axes.iter().all(|axis| schedule.order.contains(axis));
        ensure(complete, format!("must order each of {names} once"))?;
        let ordered = schedule.order.iter().filter(|&&axis| self.sequential.contains(axis)).is_sorted();
        ensure(ordered, "reorders axes whose points depend on each other".into())?;
        for (position, &(axis, tiles)) in schedule.blocks.iter().enumerate() {
            let once = schedule.blocks[..position].iter().all(|block| block.0 != axis);
            ensure(free(axis) && once && tiles > 0, format!("cannot cut {axis} into blocks of {tiles}"))?;
        }
        ensure(
            !schedule.parallel || self.setting == Setting::Alone,
            "cannot be parallel inside a tile".into(),
        )?;
        ensure((1..=16).contains(&schedule.unroll), "must unroll by 1 to 16".into())?;
        if let Some(Vectors { axis, lanes, count }) = schedule.vector {
            let bits = self.lane_bytes(axis).map(|bytes| bytes * 8 * usize::from(lanes));
            let widest = usize::from(self.machine.vector_bits);
            let fits = bits.is_some_and(|bits| {
                bits == widest || (self.setting == Setting::Alone && bits == 256 && widest > 256)
            });
            ensure(fits && count > 0, format!("cannot run {count} vectors of {lanes} lanes along {axis}"))?;
        }
        if let Some(Jam { axis, count }) = schedule.jam {
            let apart = schedule.vector.is_none_or(|vector| vector.axis != axis);
            ensure(free(axis) && apart && count > 0, format!("cannot jam {count} positions of {axis}"))?;
        }
        let points = usize::from(schedule.vector.map_or(1, |vector| vector.count))
            * usize::from(schedule.jam.map_or(1, |jam| jam.count));
        ensure(
            points <= MAX_TILE,
            format!("has a register tile of {points} points, and the limit is {MAX_TILE}"),
        )
    }
}
