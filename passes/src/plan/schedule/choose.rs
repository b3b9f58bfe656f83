//! The cost model's choice of schedule. It depends only on the body and the machine.

use olc_ir::plan::Schedule;

use super::Problem;
use super::cycles::Choice;

/// The points that memory keeps up with in each cycle, however little is done at them.
const POINTS_PER_CYCLE: f64 = 4.0;

impl Problem<'_> {
    pub fn choose(&self) -> Schedule {
        self.contraction().unwrap_or_else(|| self.loops())
    }

    /// The schedule for maps, reductions and windows.
    fn loops(&self) -> Schedule {
        let body = self.body;
        let folded = body.folds().filter_map(|(_, fold)| fold.axes.last().copied());
        let candidates =
            body.axes.iter().rev().copied().chain(folded).flat_map(|axis| self.widest_along(axis));
        let choices = [None].into_iter().chain(candidates.map(Some)).map(|along| self.with_cycles(along));
        let Choice { along, cycles } =
            choices.min_by(|a, b| a.cycles.total_cmp(&b.cycles)).expect("scalar code is always possible");
        let mut schedule = self.register_tile(along);
        let cycles = cycles.max(self.size(body.axes.iter().copied()) / POINTS_PER_CYCLE);
        schedule.parallel = self.is_worth_sharing(cycles);
        self.share(schedule, cycles).schedule
    }
}
