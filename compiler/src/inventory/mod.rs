//! Lists the kernels that each operator lowers to, by planning a small model of it for each type and target.

mod markdown;
mod probe;
mod probes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, thread};

use olc_ir::graph::Graph;
use olc_passes::Outline;
use olc_targets::Target;
use probe::Probe;

use crate::guard::guarded;
use crate::{ElementType, Error, LoadOptions, Model, Result};
use olc_onnx::{ElemType, OperatorName, operator_names};

/// How much of the way that a kernel runs can be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KernelState {
    /// It has no schedule, and runs on one thread.
    Serial,
    /// It has no schedule, and a fixed rule shares it between threads.
    ParallelFixedPolicy,
    /// A tuning file can override its schedule, but [`Model::tune`] does not search it.
    Tunable,
    /// [`Model::tune`] searches its schedule.
    Calibratable,
}

impl fmt::Display for KernelState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Serial => "serial",
            Self::ParallelFixedPolicy => "parallel_fixed_policy",
            Self::Tunable => "tunable",
            Self::Calibratable => "calibratable",
        })
    }
}

/// One kind of kernel that an operator lowers to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelRow {
    /// The operator's domain, such as `ai.onnx`.
    pub domain: &'static str,
    /// The operator's name.
    pub operator: &'static str,
    /// A name for [`CompileOptions::cpu`](crate::CompileOptions::cpu).
    pub target: &'static str,
    /// The type of the operator's data.
    pub dtype: ElementType,
    /// What the kernel does, such as `contraction` or `reduction+map`. The names may change with any version.
    pub implementation: String,
    /// How much of the way that it runs can be changed.
    pub state: KernelState,
}

impl KernelRow {
    /// What rows are sorted by. No two share it.
    fn identity(&self) -> (&str, &str, &str, &str, &str) {
        (self.domain, self.operator, self.target, self.dtype.0.name(), &self.implementation)
    }
}

/// An operator whose code calls the C maths library, for data of one type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LibmRow {
    /// The operator's domain, such as `ai.onnx`.
    pub domain: &'static str,
    /// The operator's name.
    pub operator: &'static str,
    /// The type of the operator's data.
    pub dtype: ElementType,
    /// The functions that it calls, in the order of their names.
    pub functions: Vec<String>,
}

/// Every kernel of every operator that olc has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inventory {
    /// Sorted by domain, operator, target, the type's name and implementation.
    pub rows: Vec<KernelRow>,
    /// Sorted by domain, operator and the type's name. They are the same for every target.
    pub libm: Vec<LibmRow>,
    /// Each row that is missing, duplicated or has no state. Any of them is a bug in olc.
    pub problems: Vec<String>,
}

impl Inventory {
    /// Derives it, on every core. It generates no machine code, reads no file and is the same on any machine.
    pub fn derive() -> Result<Self> {
        let targets = Target::x86_levels();
        let operators = operator_names();
        let next = AtomicUsize::new(0);
        let work = || {
            let mut part = Self::default();
            while let Some(&name) = operators.get(next.fetch_add(1, Ordering::Relaxed)) {
                part.add_operator(name, &targets);
            }
            Ok(part)
        };
        let parts = thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(|| guarded(work))).collect();
            let parts = workers.into_iter().map(|worker| worker.join().expect("its work is guarded"));
            parts.collect::<Result<Vec<_>>>()
        })?;
        let mut all = Self::default();
        for Self { rows, libm, problems } in parts {
            all.libm.extend(libm);
            all.rows.extend(rows);
            all.problems.extend(problems);
        }
        all.sort_and_check();
        Ok(all)
    }

    fn sort_and_check(&mut self) {
        self.rows.sort_by(|a, b| a.identity().cmp(&b.identity()));
        self.libm.sort_by_key(|row| (row.domain, row.operator, row.dtype.0.name()));
        let twins = self.rows.windows(2).filter(|pair| pair[0].identity() == pair[1].identity());
        self.problems.extend(twins.map(|pair| format!("duplicate: {:?}", pair[0].identity())));
        let nameless = self.rows.iter().filter(|row| row.implementation.is_empty());
        self.problems.extend(nameless.map(|row| format!("unclassified: {:?}", row.identity())));
        self.problems.sort();
    }

    fn add_operator(&mut self, name: OperatorName, targets: &[Target]) {
        let domain = if name.domain.is_empty() { "ai.onnx" } else { name.domain };
        let operator = name.operator;
        let mut missing = |why: String| self.problems.push(format!("missing: {domain} {operator} {why}"));
        let mut found = BTreeMap::<_, KernelState>::new();
        let mut calls = BTreeMap::<_, BTreeSet<String>>::new();
        for texts in probes::of(name) {
            let mut accepted = BTreeSet::new();
            let mut refusal = None;
            for &elem in ElemType::ALL {
                let Probed { elem, graph } = match import(name, texts, elem) {
                    Ok(imported) => imported,
                    Err(Error::Internal(why)) => {
                        missing(format!("of {elem}: {why}"));
                        continue;
                    }
                    Err(why) => {
                        refusal.get_or_insert(why);
                        continue;
                    }
                };
                // A probe that does not mention the type gives the same graph each time.
                if !accepted.insert(elem) {
                    break;
                }
                match libm_functions(graph.clone(), &targets[0]) {
                    Ok(functions) => calls.entry(elem).or_default().extend(functions),
                    Err(why) => missing(format!("of {elem}: {why}")),
                }
                let kernels = kernels(graph, targets).map_err(|why| missing(format!("of {elem}: {why}")));
                for PlannedKernel { target, implementation, state } in kernels.into_iter().flatten() {
                    // Kernels of one kind make one row, which says the most that any of them allows.
                    let most = found.entry((target, elem, implementation)).or_insert(state);
                    *most = state.max(*most);
                }
            }
            if let Some(why) = refusal.filter(|_| accepted.is_empty()) {
                missing(format!("accepts its probe with no type: {why}"));
            }
        }
        calls.retain(|_, functions| !functions.is_empty());
        self.libm.extend(calls.into_iter().map(|(elem, functions)| LibmRow {
            domain,
            operator,
            dtype: ElementType(elem),
            functions: functions.into_iter().collect(),
        }));
        self.rows.extend(found.into_iter().map(|((target, elem, implementation), state)| KernelRow {
            domain,
            operator,
            target,
            dtype: ElementType(elem),
            implementation,
            state,
        }));
    }
}

struct Probed {
    /// The type that the graph stands for.
    elem: ElemType,
    graph: Graph,
}

/// The graph of the first of `texts` that imports.
fn import(name: OperatorName, texts: &[&str], elem: ElemType) -> Result<Probed> {
    let mut outcome = Err(Error::Internal("it has no probe".into()));
    for text in texts {
        let malformed = || Error::Internal(format!("its probe is malformed: {text}"));
        let probe = Probe::new(name, text, elem).ok_or_else(malformed)?;
        let is_generic = probe.is_generic;
        outcome = Model::from_bytes(probe.bytes(), &LoadOptions::new()).map(|model| Probed {
            elem: if is_generic { elem } else { model.outputs()[0].dtype.0 },
            graph: model.graph,
        });
        if let Ok(_) | Err(Error::Internal(_)) = outcome {
            break;
        }
    }
    outcome
}

fn libm_functions(graph: Graph, target: &Target) -> Result<BTreeSet<String>> {
    let options = olc_passes::Options::new(target.machine());
    let lowered =
        guarded(|| olc_passes::lower(graph, &options).map_err(|why| Error::Internal(why.to_string())))?;
    Ok(crate::libm::functions(&lowered.program))
}

fn state(kernel: &Outline) -> KernelState {
    match (kernel.scheduled, kernel.parallel) {
        (true, _) if crate::tune::packs(&kernel.kind) => KernelState::Tunable,
        (true, _) => KernelState::Calibratable,
        (false, true) => KernelState::ParallelFixedPolicy,
        (false, false) => KernelState::Serial,
    }
}

struct PlannedKernel {
    target: &'static str,
    implementation: String,
    state: KernelState,
}

/// Each kernel in a graph's plans.
fn kernels(graph: Graph, targets: &[Target]) -> Result<Vec<PlannedKernel>> {
    let machines: Vec<_> = targets.iter().map(Target::machine).collect();
    let plans =
        guarded(|| olc_passes::outline(graph, &machines).map_err(|why| Error::Internal(why.to_string())))?;
    let mut found = Vec::new();
    for (target, plan) in targets.iter().map(Target::name).zip(plans) {
        found.extend(plan.is_empty().then(|| PlannedKernel {
            target,
            implementation: "entry point".into(),
            state: KernelState::Serial,
        }));
        found.extend(plan.iter().map(|kernel| PlannedKernel {
            target,
            implementation: kernel.kind.clone(),
            state: state(kernel),
        }));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duplicate_missing_and_unclassified_rows_are_problems() {
        let mut inventory = Inventory::default();
        let targets = [Target::named("avx2").unwrap()];
        inventory.add_operator(OperatorName { domain: "", operator: "Not" }, &targets);
        inventory.sort_and_check();
        assert_eq!(inventory.problems, [""; 0]);

        let row = inventory.rows[0].clone();
        inventory.rows.extend([KernelRow { implementation: String::new(), ..row.clone() }, row]);
        inventory.add_operator(OperatorName { domain: "", operator: "Unheard" }, &targets);
        inventory.sort_and_check();
        let kinds: Vec<_> =
            inventory.problems.iter().filter_map(|problem| problem.split(':').next()).collect();
        assert_eq!(kinds, ["duplicate", "missing", "unclassified"]);
    }
}
