//! How fast a processor is, for the choices that do not change a result.

/// The terms of the cost model. Times are in cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// The multiply-adds, and the loads, that start in each cycle.
    pub pipes: u8,
    /// The multiplications of vectors of integers that start in each cycle, and the additions.
    pub integer_multipliers: u8,
    pub integer_adders: u8,
    /// How many additions take as long as converting a vector of integers to floats.
    pub conversion: u8,
    /// The time before an accumulator can be added to again.
    pub latency: u8,
    /// Bytes per cycle that a stream from the second-level cache keeps up.
    pub near_bandwidth: u8,
    /// Bytes per cycle between the second-level cache and the last.
    pub far_bandwidth: u8,
    /// The time that passes before the hardware follows a new stream of reads or writes.
    pub stream_start: u8,
    /// The bytes that memory delivers while one load is under way, and some to spare.
    pub memory_distance: u16,
    /// The bytes that a long map gets through while a line comes from the last cache.
    pub far_distance: u16,
    /// The steps of a register tile that pass while a line comes from the second-level cache, or 0 if tiles
    /// read so slowly that the hardware's own fetching keeps ahead.
    pub near_steps: u8,
    /// Addresses this many bytes apart share a set of the first-level cache, and a load waits for a store there.
    pub set_distance: u16,
    /// The vector multiply-adds that pass while a line of weights comes from memory.
    pub weight_line: u8,
    /// Those that a line of weights must save in each run, to be worth its place in a file that users download.
    pub stored_line: u8,
    /// The most operations of a map whose borders get code of their own, as each corner and side is a copy of it.
    pub most_peeled: u16,
    /// Of arithmetic and the loading of weights, the percentage of the quicker that the slower does not hide.
    pub unhidden_percent: u8,
    /// The vector multiply-adds that one vector of a Winograd tile takes to transform, on its way in or out.
    pub tile_transform: u8,
    /// The percentage of the second-level cache that a contraction's panel may take. It shares that with the
    /// next panel, and with rows of the other operand.
    pub longest_panel_percent: u8,
    /// The same for the panels of the parts that a longer sum is cut into.
    pub split_panel_percent: u8,
    /// How many comparisons of whole vectors take as long as gathering one.
    pub gather: u8,
    /// The time that waking other threads takes.
    pub waking: u16,
    /// The time that starting a task takes, and the least that is worth one.
    pub task_start: u8,
    pub least_task: u16,
    /// The time of a task where sizes are open, and so the number of tasks is not known.
    pub open_task: u16,
    /// The threads that a plan is made ready for, and so the fewest tasks that a kernel should have. They should be
    /// equal, and a multiple of this or just short of one, unless they are several times as many.
    pub enough_tasks: u8,
    /// The most tasks that a kernel of fixed size is cut into.
    pub most_tasks: u8,
    pub loops: LoopCosts,
    pub tiles: TileCosts,
}

/// The cycles of the parts of a map or a reduction, for each vector or scalar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoopCosts {
    /// A load: a plain one, one of every other element, one that is shuffled or transposed, and each lane
    /// of a gather. A store of vectors takes twice as long as the like load.
    pub load: f64,
    pub every_other: f64,
    pub shuffled: f64,
    pub transposed: f64,
    pub gathered_lane: f64,
    pub scalar_store: f64,
    pub instruction: f64,
    pub sum: FoldCosts,
    /// Of a search for the position of an extreme.
    pub search: FoldCosts,
    /// Starting the loops of a nest.
    pub start: f64,
    /// The operations, or the bytes, that a kernel of several stages gets through in a cycle.
    pub rate: f64,
}

/// The cycles of a fold: for each step, and for joining the lanes at its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FoldCosts {
    pub step: f64,
    pub joining: f64,
}

/// What a step of a contraction's register tile costs beyond its multiply-adds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TileCosts {
    /// The cycles for each load, and for the loop.
    pub each_load: f64,
    pub each_step: f64,
    /// How much longer loads take when they alone fill the pipes.
    pub load_crowding: f64,
    /// The share that is lost by a stream near its limit, and by a panel that outgrows its part of the cache.
    pub friction: f64,
    /// The share of its time that a product with a large matrix takes if one tile has all its rows.
    pub alone: f64,
}

impl Costs {
    /// A large out-of-order core, such as those of desktops and servers.
    pub const LARGE_CORE: Self = Self {
        pipes: 2,
        integer_multipliers: 2,
        integer_adders: 3,
        conversion: 1,
        latency: 4,
        near_bandwidth: 44,
        far_bandwidth: 24,
        stream_start: 150,
        memory_distance: 4096,
        far_distance: 1024,
        near_steps: 8,
        set_distance: 4096,
        weight_line: 22,
        stored_line: 0,
        most_peeled: u16::MAX,
        unhidden_percent: 20,
        tile_transform: 9,
        longest_panel_percent: 55,
        split_panel_percent: 30,
        gather: 20,
        waking: 6000,
        task_start: 40,
        least_task: 1000,
        open_task: 12000,
        enough_tasks: 16,
        most_tasks: 192,
        loops: LoopCosts {
            load: 0.5,
            every_other: 2.0,
            shuffled: 1.0,
            transposed: 3.0,
            gathered_lane: 1.2,
            scalar_store: 1.0,
            instruction: 0.4,
            sum: FoldCosts { step: 0.5, joining: 8.0 },
            search: FoldCosts { step: 3.0, joining: 40.0 },
            start: 200.0,
            rate: 32.0,
        },
        tiles: TileCosts { each_load: 0.04, each_step: 0.1, load_crowding: 1.15, friction: 0.15, alone: 0.8 },
    };

    /// The time of so many instructions on vectors of integers. A multiplier is one of the adders too.
    pub fn integer_cycles(&self, multiplications: u8, additions: u8) -> f64 {
        let all = f64::from(multiplications + additions) / f64::from(self.integer_adders);
        all.max(f64::from(multiplications) / f64::from(self.integer_multipliers))
    }

    /// Whether work of so many cycles outweighs waking other threads.
    pub fn worth_sharing(&self, cycles: f64) -> bool {
        cycles > self.waking.into()
    }

    /// How many times longer than with a perfect division [enough](Self::enough_tasks) threads take over so many
    /// `tasks`, of which the `largest` has that share of the work.
    pub fn imbalance(&self, tasks: f64, largest: f64) -> f64 {
        let threads = f64::from(self.enough_tasks);
        let rounds = (tasks / threads).ceil();
        threads * ((rounds - 1.0) / tasks + largest)
    }
}
