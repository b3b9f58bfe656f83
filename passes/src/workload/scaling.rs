//! The speed-up that a plan's tasks allow.
//!
//! The cost model gives each task its time, and the tasks are then handed out as the thread pool would. Threads are
//! taken to start at once, and not to slow each other, so a machine reaches less.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use olc_ir::Machine;
use olc_ir::plan::{Kernel, Nest, Plan, Work};
use rustc_hash::FxHashMap;

use super::Amounts;
use super::sizes::Sizes;
use super::tasks::{self, Parts};
use crate::estimate;
use crate::plan::schedule::{Problem, Setting};

/// Tensors that take more than this share of the second-level cache are taken to come from the last.
const EVICTED: f64 = 0.5;

/// How a plan fares on some number of threads. Each kernel counts once, even in a loop or a branch.
pub struct Scaling {
    pub threads: usize,
    /// In the plan's order.
    pub kernels: Vec<KernelScaling>,
}

pub struct KernelScaling {
    /// 1 if it is serial.
    pub tasks: i64,
    /// Its cycles on one thread, and on all.
    pub alone: f64,
    pub shared: f64,
}

impl KernelScaling {
    pub fn speed_up(&self) -> f64 {
        if self.shared > 0.0 { self.alone / self.shared } else { 1.0 }
    }
}

impl Scaling {
    pub fn of(plan: &Plan, machine: &Machine, sizes: &Sizes, threads: usize) -> Self {
        let kernels = plan.kernels();
        let amounts: Vec<Amounts> =
            kernels.iter().map(|kernel| Amounts::of(&plan.buffers, kernel, sizes)).collect();
        let all_weights = amounts.iter().map(|amounts| amounts.weight_bytes).sum();
        let clock = Clock { plan, machine, sizes, all_weights };
        let scale = |(kernel, amounts): (&&Kernel, &Amounts)| {
            let parts = clock.arithmetic(kernel);
            let alone = clock.with_traffic(parts.total(), amounts);
            if !kernel.parallel {
                return KernelScaling { tasks: 1, alone, shared: alone };
            }
            if kernel.slides().is_some() && parts.total() > 0.0 {
                let tasks = sizes.value(&kernel.tasks_for(&threads.into())).max(1);
                let share = finish(&parts.in_runs(tasks as usize), threads) / parts.total();
                return KernelScaling { tasks, alone, shared: alone * share };
            }
            KernelScaling { tasks: parts.count, alone, shared: alone * busiest_share(&parts, threads) }
        };
        Self { threads, kernels: kernels.iter().zip(&amounts).map(scale).collect() }
    }

    /// All kernels together, one after another.
    pub fn whole(&self) -> KernelScaling {
        let sum = |of: fn(&KernelScaling) -> f64| self.kernels.iter().map(of).sum();
        let tasks = self.kernels.iter().fold(0_i64, |tasks, kernel| tasks.saturating_add(kernel.tasks));
        KernelScaling { tasks, alone: sum(|kernel| kernel.alone), shared: sum(|kernel| kernel.shared) }
    }

    /// The cycles by which a kernel takes longer than if its work were divided perfectly.
    pub fn waiting(&self, kernel: &KernelScaling) -> f64 {
        (kernel.shared - kernel.alone / self.threads as f64).max(0.0)
    }
}

/// Estimates the cycles of kernels.
struct Clock<'a> {
    plan: &'a Plan,
    machine: &'a Machine,
    sizes: &'a Sizes,
    /// The bytes of constants that a run reads.
    all_weights: f64,
}

impl Clock<'_> {
    /// Those of each task, if all its operands were near.
    fn arithmetic(&self, kernel: &Kernel) -> Parts {
        if let Some(nest) = kernel.lone_nest() {
            return tasks::blocks(nest, self.sizes, self.nest(nest, self.extents(nest, self.sizes)));
        }
        let mut known = FxHashMap::default();
        let mut parts = tasks::tiles(kernel, self.sizes, &mut |nest, sizes| {
            let key = (std::ptr::from_ref(nest), self.extents(nest, sizes));
            *known.entry(key).or_insert_with_key(|(_, extents)| self.nest(nest, extents.clone()))
        });
        if let Work::Routine(_) = kernel.work {
            parts.each.fill(self.sizes.amount(&kernel.cost.operations) / parts.count as f64);
        }
        parts
    }

    fn extents(&self, nest: &Nest, sizes: &Sizes) -> Vec<i64> {
        nest.body.extents.values().map(|extent| sizes.value(extent).max(0)).collect()
    }

    fn nest(&self, nest: &Nest, extents: Vec<i64>) -> f64 {
        let mut body = nest.body.clone();
        body.extents.values_mut().zip(extents).for_each(|(extent, size)| *extent = size.into());
        if body.axes.iter().any(|&axis| body.extents[axis] == 0) {
            return 0.0;
        }
        let problem = Problem {
            buffers: &self.plan.buffers,
            body: &body,
            sequential: nest.sequential,
            queries: nest.queries,
            machine: self.machine,
            setting: Setting::Stage,
        };
        problem.cycles_as(nest) + f64::from(self.machine.costs.task_start)
    }

    /// Those of a kernel that has so much `arithmetic`, with the loading of what no near cache holds.
    fn with_traffic(&self, arithmetic: f64, amounts: &Amounts) -> f64 {
        if arithmetic == 0.0 {
            return 0.0;
        }
        let costs = &self.machine.costs;
        let cache = self.machine.l2 as f64;
        let far = f64::from(costs.far_bandwidth).recip();
        let each_weight_byte = if estimate::come_from_memory(self.all_weights, self.machine) {
            estimate::cycles_from_memory(self.machine)
        } else if self.all_weights > cache {
            far
        } else {
            0.0
        };
        let tensors = amounts.bytes - amounts.weight_bytes;
        let traffic = amounts.weight_bytes * each_weight_byte
            + if tensors > EVICTED * cache { tensors * far } else { 0.0 };
        arithmetic.max(traffic) + f64::from(costs.unhidden_percent) / 100.0 * arithmetic.min(traffic)
    }
}

/// The share of the work that is done by the thread that finishes last.
fn busiest_share(tasks: &Parts, threads: usize) -> f64 {
    let total = tasks.total();
    if total == 0.0 {
        return 0.0;
    }
    if tasks.is_sampled() {
        return (tasks.count as f64 / threads as f64).ceil() / tasks.count as f64;
    }
    finish(&tasks.each, threads) / total
}

/// When the last task ends, if each thread has a stretch of them and then takes from the far ends of the others'.
fn finish(times: &[f64], threads: usize) -> f64 {
    let threads = threads.min(times.len());
    let boundary = |thread: usize| thread * times.len() / threads;
    let mut left: Vec<Range<usize>> =
        (0..threads).map(|thread| boundary(thread)..boundary(thread + 1)).collect();
    // The bits of numbers that are not negative are ordered as the numbers are.
    let mut free: BinaryHeap<_> = (0..threads).map(|thread| Reverse((0_f64.to_bits(), thread))).collect();
    let mut end = 0.0;
    while let Some(Reverse((bits, thread))) = free.pop() {
        end = f64::from_bits(bits);
        let own = left[thread].next();
        if let Some(task) =
            own.or_else(|| (1..threads).find_map(|step| left[(thread + step) % threads].next_back()))
        {
            free.push(Reverse(((end + times[task]).to_bits(), thread)));
        }
    }
    end
}

#[test]
fn threads_wait_for_a_last_round_and_for_a_long_task() {
    assert_eq!(finish(&[1.0; 32], 16), 2.0);
    assert_eq!(finish(&[1.0; 17], 16), 2.0);
    assert_eq!(finish(&[1.0; 3], 16), 1.0);
    assert_eq!(finish(&[5.0, 1.0, 1.0, 1.0], 2), 5.0);
    assert_eq!(finish(&[1.0, 1.0, 3.0, 3.0], 2), 5.0);
}
