//! The speed-up that a model's tasks allow, and the kernels that limit it.

use std::collections::BTreeMap;

use olc_ir::{Expr, Sym};
use olc_passes::workload::{KernelScaling, Scaling, Sizes};
use serde_json::{Value, json};

use crate::Compiled;
use crate::cli::table::{Table, abridged, counted, percent, printable};

/// At most so many kernels are named, and each has the threads wait for at least this share of the run.
const MOST_NAMED: usize = 10;
const LEAST_WAITING: f64 = 0.002;

/// Kernels that share their code, as those of repeated layers do.
#[derive(Default)]
struct Alike {
    positions: Vec<usize>,
    /// The cycles of all of them on one thread, and those for which they keep the threads waiting.
    alone: f64,
    waiting: f64,
}

pub struct Report<'a> {
    compiled: &'a Compiled,
    sizes: Sizes,
    scaling: Scaling,
}

impl<'a> Report<'a> {
    /// `threads` are as the flag gives them. Without it, they are those that plans are made ready for.
    pub fn new(compiled: &'a Compiled, threads: Option<u16>) -> Self {
        let machine = compiled.target.machine();
        let threads = match threads {
            None => machine.costs.enough_tasks.into(),
            Some(0) => std::thread::available_parallelism().map_or(1, usize::from),
            Some(threads) => threads.into(),
        };
        let plan = &compiled.lowered.planned.plan;
        let sizes = Sizes::guessed(&plan.graph);
        Self { compiled, scaling: Scaling::of(plan, machine, &sizes, threads), sizes }
    }

    /// The name of each open dimension of the inputs, and what it is taken to be.
    fn assumed(&self) -> BTreeMap<&str, i64> {
        let graph = &self.compiled.lowered.graph;
        let open = graph.inputs.iter().flat_map(|port| &port.shape).filter_map(Expr::as_sym);
        let describe = |sym: Sym| (graph.symbols[sym.id as usize].as_str(), self.sizes.value(&sym.into()));
        open.map(describe).collect()
    }

    /// The kernels that keep threads waiting, from the worst.
    fn limiting(&self) -> Vec<Alike> {
        let mut by_function = BTreeMap::<&str, Alike>::new();
        for (position, kernel) in self.scaling.kernels.iter().enumerate() {
            let alike = by_function.entry(&self.compiled.lowered.kernels[position].symbol).or_default();
            alike.positions.push(position);
            alike.alone += kernel.alone;
            alike.waiting += self.scaling.waiting(kernel);
        }
        let least = LEAST_WAITING * self.scaling.whole().shared;
        let mut limiting: Vec<Alike> =
            by_function.into_values().filter(|alike| alike.waiting > least).collect();
        limiting.sort_by(|a, b| b.waiting.total_cmp(&a.waiting));
        limiting.truncate(MOST_NAMED);
        limiting
    }

    pub fn text(&self) -> String {
        let whole = self.scaling.whole();
        let threads = counted(self.scaling.threads, "thread");
        let mut text = format!("the tasks allow a speed-up of {:.1} on {threads}", whole.speed_up());
        let assumed: Vec<String> =
            self.assumed().iter().map(|(name, size)| format!("{name}={size}")).collect();
        if !assumed.is_empty() {
            text += &printable(&format!(" if {}", assumed.join(", ")));
        }
        let limiting = self.limiting();
        if limiting.is_empty() {
            return text + "\n";
        }
        let mut table =
            Table::new(&[">kernel", ">times", "kind", ">work", ">tasks", ">speed-up", ">waiting", "nodes"]);
        for Alike { positions, alone, waiting } in limiting {
            let position = positions[0];
            let kernel = &self.scaling.kernels[position];
            let report = &self.compiled.lowered.kernels[position];
            let (names, operators): (Vec<_>, Vec<_>) = self.compiled.nodes_of(report).unzip();
            table.row([
                position.to_string(),
                positions.len().to_string(),
                report.kind.clone(),
                percent(alone / whole.alone),
                kernel.tasks.to_string(),
                format!("{:.1}", kernel.speed_up()),
                percent(waiting / whole.shared),
                names.first().map_or("-".into(), |name| format!("{name} ({})", abridged(&operators, 5))),
            ]);
        }
        format!("{text}, and these limit it:\n{table}")
    }

    pub fn json(&self) -> Value {
        let whole = self.scaling.whole();
        let share = |part: f64, all: f64| if all > 0.0 { part / all } else { 0.0 };
        let kernel = |kernel: &KernelScaling| {
            json!({
                "tasks": kernel.tasks, "work": share(kernel.alone, whole.alone), "speed_up": kernel.speed_up(),
                "waiting": share(self.scaling.waiting(kernel), whole.shared),
            })
        };
        let limited_by: Vec<usize> = self.limiting().into_iter().flat_map(|alike| alike.positions).collect();
        json!({
            "threads": self.scaling.threads, "speed_up": whole.speed_up(), "assumed": self.assumed(),
            "limited_by": limited_by, "kernels": Value::from_iter(self.scaling.kernels.iter().map(kernel)),
        })
    }
}
