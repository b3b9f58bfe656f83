//! Turns a laid-out graph into steps: groups its computes, flattens their indices, and schedules them.

use olc_ir::graph::{AxisSet, Compute, Copier, FoldKind, Graph, Node, Op, ScalarOp, Store, Value, Writer};
use olc_ir::{Atom, Axis, Expr};
use rustc_hash::FxHashMap;

use super::attention::{self, Draft};
use super::groups::Grouper;
use super::isolate::Delivery;
use super::layout::{Layouts, Placement, attends};
use super::normalise::{normalise, slide_down};
use super::pack::Packer;
use super::{Kernel, Nest, Sort, Stage, Step};
use crate::rewrite::{Uses, merge_sources};
use crate::schedule::{self, Setting};
use crate::{Error, Knob, Options, estimate};

struct Lowering<'a> {
    graph: &'a mut Graph,
    layouts: &'a Layouts,
    options: &'a Options,
    delivery: &'a Delivery,
    packer: &'a mut Packer,
}

pub fn lower(
    graph: &mut Graph,
    layouts: &Layouts,
    delivery: &Delivery,
    options: &Options,
    packer: &mut Packer,
) -> Result<Vec<Step>, Error> {
    let nodes = std::mem::take(&mut graph.nodes);
    let outputs: Vec<Value> = graph.outputs.iter().map(|port| port.value).collect();
    let mut lowering = Lowering { graph, layouts, options, delivery, packer };
    let (early, last) = nodes.split_at(nodes.len() - delivery.late.len());
    let kept: Vec<Value> = last.iter().flat_map(Node::inputs).chain(outputs).collect();
    let regions = [early, last].map(|nodes| lowering.region(nodes, &kept));
    // The graph is verified after a pass, even one that refuses a schedule.
    lowering.graph.nodes = nodes;
    let [early, last] = regions;
    let mut steps: Vec<Step> = early?.into_iter().chain([Step::Deliver]).chain(last?).collect();
    super::tied::share_tables(lowering.graph, &lowering.packer.tables, &mut steps);
    Ok(steps)
}

/// A word for what a compute does.
pub fn kind(compute: &Compute) -> &'static str {
    match compute.main_fold() {
        _ if compute.seed.is_some() => "update",
        None if compute.scalars.len() == 1 => "copy",
        None => "map",
        Some(fold) => match fold.kind {
            FoldKind::Attention { .. } => "attention",
            FoldKind::Dot if fold.axes.len() > 1 => "convolution",
            FoldKind::Dot => "contraction",
            _ => "reduction",
        },
    }
}

/// The axes of an update along which points may touch the same elements.
fn sequential_axes(compute: &Compute) -> AxisSet {
    let target = compute.stores[0].target;
    let reads = compute.reads().filter(|(_, value, _)| *value == target).map(|(.., index)| index);
    let indices: Vec<&[Expr]> = compute.stores.iter().map(|store| &store.index[..]).chain(reads).collect();
    let independent = |axis: Axis| {
        let own = |position: &Expr| {
            let rest = position - axis;
            !rest.any(&mut |atom| matches!(atom, Atom::Axis(_) | Atom::Scalar(_)))
        };
        (0..indices[0].len())
            .any(|dim| own(&indices[0][dim]) && indices.iter().all(|index| index[dim] == indices[0][dim]))
    };
    AxisSet::of(compute.axes.iter().copied().filter(|&axis| compute.extents[axis] != 1 && !independent(axis)))
}

impl Lowering<'_> {
    fn placement(&self, value: Value) -> Placement {
        self.layouts.placement(self.graph, value)
    }

    fn buffer(&self, value: Value) -> Value {
        self.placement(value).buffer
    }

    fn region(&mut self, nodes: &[Node], kept: &[Value]) -> Result<Vec<Step>, Error> {
        let uses = Uses::new(nodes, kept);
        let grouper = Grouper { layouts: self.layouts, machine: &self.options.machine, uses: &uses };
        let groups = grouper.choose(self.graph, nodes);
        let (mut steps, mut position) = (Vec::new(), 0);
        while let Some(node) = nodes.get(position) {
            let before = steps.len();
            let group = groups[position].as_ref().and_then(|group| group.tile(self.graph, self.layouts));
            let covered = &nodes[position..position + group.as_ref().map_or(1, |group| group.members.len())];
            match group {
                Some(group) => {
                    let computes: Vec<&Compute> = covered.iter().filter_map(Node::compute).collect();
                    let drafts = group
                        .members
                        .iter()
                        .map(|member| Draft::Compute(self.flatten(member, &group.scratch)))
                        .collect();
                    let mut scratch: Vec<_> =
                        group.scratch.into_iter().map(|(value, placement)| (value, placement.room)).collect();
                    scratch.sort();
                    steps.push(Step::Kernel(self.tiled(
                        &computes,
                        Kernel { grid: group.grid, scratch, ..Kernel::default() },
                        drafts,
                    )?));
                }
                None => self.node(node, &mut steps)?,
            }
            for step in &mut steps[before..] {
                if let Step::Kernel(kernel) = step {
                    covered.iter().for_each(|node| merge_sources(&mut kernel.sources, &node.sources));
                }
            }
            position += covered.len();
        }
        Ok(steps)
    }

    fn node(&mut self, node: &Node, steps: &mut Vec<Step>) -> Result<(), Error> {
        match &node.op {
            Op::Compute(compute) if self.layouts.is_done(compute) => {}
            Op::Compute(compute) => self.compute(compute, steps)?,
            Op::Concat { .. } => {}
            Op::Sort { keys, descending, output } => {
                steps.push(Step::Kernel(self.sort(*keys, *descending, *output)))
            }
            Op::Bind { value, sym } => steps.push(Step::Bind { buffer: self.buffer(*value), sym: *sym }),
            Op::Assert { holds, failure } => {
                steps.push(Step::Assert { holds: holds.clone(), failure: *failure })
            }
            Op::If(choice) => {
                let [then, otherwise] = &choice.branches;
                let branches = [
                    self.region(&then.nodes, &then.results)?,
                    self.region(&otherwise.nodes, &otherwise.results)?,
                ];
                steps.push(Step::If {
                    cond: self.buffer(choice.cond),
                    branches,
                    sizes: choice.sizes.clone(),
                });
            }
            Op::Loop(repeat) => {
                for carried in &repeat.carried {
                    steps.push(Step::Kernel(self.copy(carried.init, carried.param)?));
                }
                let pairs = repeat
                    .carried
                    .iter()
                    .zip(&repeat.body.results)
                    .filter(|(carried, next)| carried.param != **next);
                let swaps = pairs.map(|(carried, &next)| [carried.param, self.buffer(next)]).collect();
                let body = self.region(&repeat.body.nodes, &repeat.body.results)?;
                steps.push(Step::Loop {
                    counters: repeat.counters.clone(),
                    condition: repeat.condition.clone(),
                    body,
                    swaps,
                });
            }
        }
        Ok(())
    }

    /// `compute` with the address of each element in place of its index.
    fn flatten(&self, compute: &Compute, scratch: &FxHashMap<Value, Placement>) -> Compute {
        let locate = |writer: &Writer, value: Value, index: &[Expr]| {
            let placement = scratch.get(&value).cloned().unwrap_or_else(|| self.placement(value));
            (placement.buffer, vec![writer.ranges().simplify(&placement.address(index))])
        };
        let (mut writer, point) = Writer::over(compute.shape());
        let mut copier = Copier::at(compute, &point);
        for store in &compute.stores {
            let store = copier.store(&mut writer, store, &mut |writer, value, index| {
                let (buffer, address) = locate(writer, value, index);
                Some(writer.push(ScalarOp::Read(buffer, address), self.graph.values[value].dtype))
            });
            let (target, index) = locate(&writer, store.target, &store.index);
            writer.store(Store { target, index, ..store });
        }
        writer.finish(compute.seed.map(|seed| self.buffer(seed)))
    }

    /// Fills in what `kernel`, which does the work of `computes`, writes and costs.
    fn describe(&self, computes: &[&Compute], mut kernel: Kernel) -> Kernel {
        let outside = |value: &Value| kernel.scratch.iter().all(|(own, _)| own != value);
        let written: Vec<Value> =
            computes.iter().flat_map(|compute| compute.outputs()).filter(outside).collect();
        let mut touched: Vec<Value> = computes
            .iter()
            .flat_map(|compute| compute.inputs())
            .filter(outside)
            .chain(written.iter().copied())
            .collect();
        touched.sort();
        touched.dedup();
        // A look-up touches no more of its table than it has points, nor does an update of its target.
        let elements = |value: Value| {
            let count = self.graph.values[value].count();
            let touches =
                |compute: &&&Compute| compute.inputs().chain(compute.outputs()).any(|used| used == value);
            match computes.iter().find(touches) {
                Some(user) if user.checks() || user.seed.is_some() => {
                    count.at_most(user.volume(user.extents.keys()))
                }
                _ => count,
            }
        };
        kernel.bytes =
            touched.iter().map(|&value| elements(value) * self.graph.values[value].dtype.bytes()).sum();
        kernel.writes = written
            .iter()
            .map(|&value| self.placement(value))
            .map(|placement| (placement.buffer, placement.room))
            .collect();
        let total = |count: fn(&Compute) -> Expr| computes.iter().map(|compute| count(compute)).sum();
        kernel.operations = total(estimate::operations);
        kernel.byte_operations = total(estimate::byte_operations);
        kernel.double_operations = total(estimate::double_operations);
        kernel.kind = computes.iter().map(|compute| kind(compute)).collect::<Vec<_>>().join("+");
        kernel
    }

    fn compute(&mut self, compute: &Compute, steps: &mut Vec<Step>) -> Result<(), Error> {
        let flat = self.flatten(compute, &FxHashMap::default());
        let (flat, sequential) = match compute.seed {
            Some(seed) => {
                if self.buffer(seed) != self.buffer(compute.stores[0].target) {
                    steps.push(Step::Kernel(self.copy(seed, compute.stores[0].target)?));
                }
                (flat, sequential_axes(compute))
            }
            None => (normalise(self.graph, &self.options.machine, flat), AxisSet::default()),
        };
        if let Some(streamed) = attention::stream(self.graph, &flat, &self.options.machine) {
            let kernel = Kernel { grid: streamed.grid, scratch: streamed.scratch, ..Kernel::default() };
            let kernel = self.tiled(&[compute], kernel, streamed.stages)?;
            steps.push(Step::Kernel(Kernel { operations: attention_operations(compute), ..kernel }));
            return Ok(());
        }
        let mut nest = self.nest(flat, sequential, Setting::Alone)?;
        for recipe in self.packer.pack(self.graph, &mut nest, true) {
            let packing = self.nest(
                normalise(self.graph, &self.options.machine, recipe.clone()),
                AxisSet::default(),
                Setting::Alone,
            )?;
            steps.push(Step::Kernel(Kernel { kind: "pack".into(), ..self.lone(&recipe, packing) }));
        }
        steps
            .push(Step::Kernel(Kernel { copies: self.state_copied_by(compute), ..self.lone(compute, nest) }));
        Ok(())
    }

    /// The buffer that `compute` reads, if it brings an extended state in or takes it out.
    fn state_copied_by(&self, compute: &Compute) -> Option<Value> {
        let target = compute.stores[0].target;
        self.delivery.extended.iter().find_map(|state| {
            let (input, output) = (&self.graph.inputs[state.input], &self.graph.outputs[state.output]);
            (target == state.seed)
                .then_some(input.value)
                .or((target == output.value).then_some(state.updated))
        })
    }

    fn lone(&self, compute: &Compute, nest: Nest) -> Kernel {
        self.describe(
            &[compute],
            Kernel {
                parallel: nest.schedule.parallel,
                stages: vec![Stage::Nest(nest.into())],
                ..Kernel::default()
            },
        )
    }

    /// Copies one row-major tensor to another.
    fn copy(&mut self, source: Value, target: Value) -> Result<Kernel, Error> {
        let (count, from, to) = (self.graph.values[source].count(), self.buffer(source), self.buffer(target));
        let (mut writer, index) = Writer::over([count.clone()]);
        let value = writer.read(self.graph, from, index.clone());
        writer.store(Store { target: to, index, guards: Vec::new(), value });
        let compute = writer.finish(None);
        let nest = self.nest(compute.clone(), AxisSet::default(), Setting::Alone)?;
        let bytes = &count * 2 * self.graph.values[source].dtype.bytes();
        Ok(Kernel { copies: Some(from), writes: vec![(to, count)], bytes, ..self.lone(&compute, nest) })
    }

    fn sort(&mut self, keys: Value, descending: bool, output: Value) -> Kernel {
        let (mut shape, placement) = (self.graph.values[keys].shape.clone(), self.placement(output));
        let (length, count) =
            (shape.pop().unwrap_or_default(), self.graph.values[output].shape[shape.len()].clone());
        let (row, rows): (_, Expr) = (self.graph.add_symbol("row", false), shape.iter().product());
        let operations = &rows * &length * 16;
        Kernel {
            parallel: schedule::worth_sharing(estimate::size(&operations)),
            bytes: &rows * (&length * self.graph.values[keys].dtype.bytes() + &count * 8),
            stages: vec![Stage::Sort(Sort {
                keys: self.buffer(keys),
                output: placement.buffer,
                descending,
                row: row.into(),
                length,
                count,
            })],
            grid: vec![(row, rows)],
            writes: vec![(placement.buffer, placement.room)],
            kind: "sort".into(),
            operations,
            ..Kernel::default()
        }
    }

    /// Gives a kernel with a grid its stages.
    fn tiled(&mut self, computes: &[&Compute], kernel: Kernel, drafts: Vec<Draft>) -> Result<Kernel, Error> {
        // Only Cranelift can call the maths library, so such a kernel cannot hold wide vectors.
        let scalar = computes.iter().any(|compute| attends(compute))
            && computes.iter().any(|c| {
                c.scalars.keys().any(|s| estimate::calls_libm(c, s) || c.dtype(s) == olc_ir::DType::F64)
            });
        let stages = self.stages(drafts, if scalar { Setting::ScalarStage } else { Setting::Stage })?;
        let mut kernel = self.describe(computes, Kernel { stages, ..kernel });
        let cycles = estimate::size(&kernel.operations) / 32.0 + estimate::size(&kernel.bytes) / 32.0;
        kernel.parallel = schedule::worth_sharing(cycles);
        Ok(kernel)
    }

    fn stages(&mut self, drafts: Vec<Draft>, setting: Setting) -> Result<Vec<Stage>, Error> {
        let stage = |draft| {
            Ok(match draft {
                Draft::Compute(compute) => {
                    let mut nest = self.nest(
                        normalise(self.graph, &self.options.machine, compute),
                        AxisSet::default(),
                        setting,
                    )?;
                    self.packer.pack(self.graph, &mut nest, false);
                    Stage::Nest(nest.into())
                }
                Draft::Repeat { sym, count, stages } => {
                    Stage::Repeat { sym, count, stages: self.stages(stages, setting)? }
                }
                Draft::Bind { sym, buffer, position } => Stage::Bind { sym, buffer, position },
            })
        };
        drafts.into_iter().map(stage).collect()
    }

    fn nest(&self, mut compute: Compute, sequential: AxisSet, setting: Setting) -> Result<Nest, Error> {
        let problem = schedule::Problem {
            graph: self.graph,
            compute: &compute,
            sequential,
            machine: &self.options.machine,
            setting,
        };
        let (knob, schedule) = Knob::schedule(&problem, self.options)?;
        slide_down(&mut compute, &schedule);
        let small = compute.reads().filter(|(_, value, _)| self.graph.values[*value].small_bytes);
        let small_reads = small.map(|(read, ..)| read).collect();
        Ok(Nest { compute, schedule, knob, padded: Vec::new(), panels: None, small_reads })
    }
}

/// The operations of attention when each score is worked out once for all columns.
fn attention_operations(compute: &Compute) -> Expr {
    let dependence = compute.dependence();
    let each = |(scalar, fold): (_, &olc_ir::graph::Fold)| {
        compute.volume(dependence.of(scalar).iter().chain(fold.axes.iter().copied())) * 2
    };
    compute.folds().map(each).sum()
}
