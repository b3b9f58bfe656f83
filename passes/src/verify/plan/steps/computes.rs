//! The kernels that carry out a node: those that copy or pack for it, and its own.

use olc_ir::graph::{Compute, Node, Op, ScalarOp, Value};
use olc_ir::plan::{Buffer, Encoding, Group, Kernel, NodeId, Role, Step, Work};

use super::contents::Held;
use super::memory::Traffic;
use super::state;
use super::walk::{Cursor, Walk};
use crate::verify::Property::Coverage;
use crate::verify::plan::claims::{Judge, Positions, Verdict, ensure, reject};
use crate::verify::plan::kernel::forest::Voting;
use crate::verify::plan::kernel::routines::{self, Sorting, Transform};
use crate::verify::plan::kernel::signature::Signature;
use crate::verify::plan::kernel::{self, attention, group};
use crate::verify::plan::nest::{self, Tasks};
use crate::verify::plan::views;

fn role(kernel: &Kernel) -> Option<Role> {
    kernel.lone_nest().filter(|_| matches!(kernel.work, Work::Nest)).map(|nest| nest.origin.role)
}

/// The nodes that a kernel says that it carries out.
pub fn nodes_of(kernel: &Kernel) -> Vec<NodeId> {
    let of = |role| if let Some(Role::Compute(node)) = role { vec![node] } else { Vec::new() };
    match &kernel.work {
        Work::Nest => of(role(kernel)),
        Work::Group(group) => group.members.iter().map(|member| member.node).collect(),
        Work::Attention { origin, .. } => of(Some(origin.role)),
        Work::Routine(node) => vec![*node],
    }
}

impl<'a> Walk<'a> {
    /// The next step, if it is a kernel that `wanted` accepts.
    fn take_kernel(
        &mut self,
        cursor: &mut Cursor<'a>,
        wanted: impl Fn(&Kernel) -> bool,
    ) -> Verdict<Option<&'a Kernel>> {
        if !matches!(self.peek(cursor)?, Some(Step::Kernel(kernel)) if wanted(kernel)) {
            return Ok(None);
        }
        Ok(if let Some(Step::Kernel(kernel)) = self.take(cursor)? { Some(kernel) } else { None })
    }

    fn kernel_of(&mut self, cursor: &mut Cursor<'a>, node: NodeId) -> Verdict<&'a Kernel> {
        match self.take_kernel(cursor, |kernel| nodes_of(kernel).first() == Some(&node))? {
            Some(kernel) => Ok(kernel),
            None => reject!(Coverage, "the next step does not carry out {node}"),
        }
    }

    fn run(&mut self, kernel: &Kernel, traffic: &Traffic) -> Verdict {
        self.judge.scoped(|judge| kernel::scratch::check(judge, kernel))?;
        self.memory.run(&mut self.judge, kernel, traffic)
    }

    /// Makes `target` start as `source`: by the next kernel if that copies it, and else by lying where it does.
    pub fn start_as(&mut self, cursor: &mut Cursor<'a>, source: Value, target: Value) -> Verdict {
        let plan = self.judge.plan;
        let [from, to] = [views::of(plan, source)?.buffer, views::of(plan, target)?.buffer];
        let copy = self.take_kernel(cursor, |kernel| role(kernel) == Some(Role::Copy { source, target }))?;
        self.judge.is_row_major(source)?;
        self.judge.is_row_major(target)?;
        let Some(copy) = copy else {
            ensure!(from == to, Order, "nothing copies {source} to {target}");
            return self.memory.has(&mut self.judge, Held::Tensor(source));
        };
        ensure!(
            copy.copies.is_none_or(|own| own == from),
            Coverage,
            "it is skipped as a copy of another buffer"
        );
        let count = plan.graph.values[source].count();
        let form = kernel::copy(&self.judge, from, to, count.clone());
        kernel::is_whole(&mut self.judge, copy, &form)?;
        let [reads, writes] = [source, target].map(|tensor| vec![Held::Tensor(tensor)]);
        self.run(copy, &Traffic { reads, writes, elements: Some(count), updates: None })
    }

    /// A compute with no kernel must be another name for the elements of its source.
    pub fn alias(&mut self, compute: &Compute) -> Verdict {
        let plan = self.judge.plan;
        let (source, index, store) = match (&compute.stores[..], compute.initial) {
            ([store], None) if let ScalarOp::Read(source, index) = compute.op(store.value) => {
                (*source, index, store)
            }
            _ => reject!(Coverage, "no kernel carries it out"),
        };
        let [from, to] = [views::of(plan, source)?, views::of(plan, store.target)?];
        ensure!(from.buffer == to.buffer && !compute.checks(), Coverage, "no kernel carries it out");
        self.judge.scoped(|judge| {
            let mut point = Positions::new();
            compute.axes.iter().for_each(|&axis| point[axis] = judge.enter(compute.extents[axis].clone()));
            let [read, written] = [views::address(from, index), views::address(to, &store.index)]
                .map(|address| judge.place(&address, &point));
            judge.equal(Coverage, "the address of a reshaped element", &written, &read)
        })?;
        self.memory.has(&mut self.judge, Held::Tensor(source))?;
        let home = self.memory.home(Held::Tensor(source))?;
        self.memory.contents.add(home, Held::Tensor(store.target));
        if plan.graph.values[source].count() == plan.graph.values[store.target].count() {
            self.memory.contents.rename(store.target, source);
        }
        Ok(())
    }

    /// Those of `tensors` that lie in `buffers`. A kernel needs no other, as it may read a packed copy.
    fn read_from(&self, tensors: impl Iterator<Item = Value>, buffers: &[Buffer]) -> Vec<Held> {
        let plan = self.judge.plan;
        let is_read = |tensor: &Value| {
            plan.graph.is_constant(*tensor)
                || plan.views.get(tensor).is_none_or(|view| buffers.contains(&view.buffer))
        };
        tensors.filter(is_read).map(Held::Tensor).collect()
    }

    /// Checks the kernels that pack operands of `compute`.
    fn pack(&mut self, cursor: &mut Cursor<'a>, compute: &Compute) -> Verdict {
        let plan = self.judge.plan;
        while let Some(kernel) = self.take_kernel(cursor, |kernel| role(kernel) == Some(Role::Pack))? {
            let Some(target) = kernel::lone_nest(kernel)?.body.outputs().next() else {
                reject!(Coverage, "it packs nothing")
            };
            let packing = nest::packing(&self.judge, target)?;
            let is_whole = packing.body.stores[0].guards.is_empty() && kernel.copies.is_none();
            ensure!(is_whole, Order, "it leaves some of {target} unwritten");
            kernel::is_whole(&mut self.judge, kernel, packing.body)?;
            let is_source =
                |tensor: &Value| plan.views.get(tensor).is_some_and(|view| view.buffer == packing.source);
            let sources: Vec<Value> = compute.inputs().filter(is_source).collect();
            let Some(source) = sources.first() else {
                reject!(Coverage, "it packs what the next node does not read")
            };
            // It also reads where guards keep the node from reading.
            self.judge.scoped(|judge| {
                let point = judge.any_point(&packing.body.extents);
                packing
                    .body
                    .axes
                    .iter()
                    .filter_map(|&axis| point[axis].as_axis())
                    .for_each(|axis| judge.points.enter(axis));
                packing.guards.iter().for_each(|guard| judge.points.assume(judge.place(guard, &point)));
                let address = judge.place(packing.address, &point);
                judge.within_tensor("the address that is packed", &address, *source)
            })?;
            let reads = sources.into_iter().map(Held::Tensor).collect();
            self.run(kernel, &Traffic { reads, writes: vec![Held::Buffer(target)], ..Traffic::default() })?;
            self.packed.push(target);
        }
        Ok(())
    }

    /// What a kernel that carries out `computes` reads and writes, where it does not keep a tensor to itself.
    fn traffic(
        &mut self,
        kernel: &Kernel,
        computes: &[&Compute],
        is_private: impl Fn(&Value) -> bool,
    ) -> Verdict<Traffic> {
        let plan = self.judge.plan;
        let mut made = Vec::new();
        let mut inputs = Vec::new();
        for compute in computes {
            let read = compute.reads().map(|(_, tensor, _)| tensor);
            let own = compute.initial.map(|_| compute.stores[0].target);
            inputs.extend(
                read.filter(|tensor| !made.contains(tensor) && !is_private(tensor) && Some(*tensor) != own),
            );
            made.extend(compute.outputs());
        }
        inputs.sort_unstable();
        inputs.dedup();
        let buffers = kernel.buffers();
        let mut reads = self.read_from(inputs.into_iter(), &buffers);
        let fresh = std::mem::take(&mut self.packed);
        for buffer in
            buffers.into_iter().filter(|&buffer| matches!(plan.buffers[buffer].encoding, Encoding::Packed(_)))
        {
            ensure!(
                plan.buffers[buffer].is_constant() || fresh.contains(&buffer),
                Order,
                "{buffer} has not just been packed"
            );
            reads.push(Held::Buffer(buffer));
        }
        let writes = made.into_iter().filter(|tensor| !is_private(tensor)).map(Held::Tensor).collect();
        Ok(Traffic { reads, writes, ..Traffic::default() })
    }

    /// Returns how many nodes from `node` on it has checked.
    pub fn compute(&mut self, cursor: &mut Cursor<'a>, node: NodeId, compute: &'a Compute) -> Verdict<usize> {
        let plan = self.judge.plan;
        if let Some(initial) = compute.initial {
            self.start_as(cursor, initial, compute.stores[0].target)?;
        }
        let started = self.memory.contents.now();
        self.pack(cursor, compute)?;
        let kernel = self.kernel_of(cursor, node)?;
        if let Work::Group(group) = &kernel.work {
            return self.group(cursor, kernel, group, node);
        }
        let form = || views::unscheduled(compute, |tensor| views::of(plan, tensor));
        self.prove_once(Signature::of(plan, kernel, node, &[compute]), |judge| match &kernel.work {
            Work::Attention { body, origin } => attention::check(judge, kernel, compute, body, origin),
            _ => kernel::is_whole(judge, kernel, &form()?),
        })?;
        if compute.is_update()
            && nest::keeps_order(&mut self.judge, kernel::lone_nest(kernel)?, compute, &form()?)?
                == Tasks::InTurn
        {
            self.run_in_turn(kernel);
        }
        let mut traffic = self.traffic(kernel, &[compute], |_| false)?;
        if let Some(initial) = compute.initial {
            let target = compute.stores[0].target;
            let home = self.memory.home(Held::Tensor(target))?;
            ensure!(
                !self.memory.contents.has_changed(home, started),
                Order,
                "the start of {target} is overwritten"
            );
            traffic.updates = Some(initial);
        }
        if let Some(copied) = kernel.copies {
            let is_copied = |tensor: &Value| plan.views.get(tensor).is_some_and(|view| view.buffer == copied);
            let Some(source) = compute.inputs().find(is_copied).filter(|_| !compute.is_update()) else {
                reject!(Coverage, "it is skipped as a copy of {copied}, which it is not")
            };
            state::is_idle_copy(&mut self.judge, compute, source)?;
        }
        self.run(kernel, &traffic)?;
        Ok(1)
    }

    fn group(
        &mut self,
        cursor: &Cursor<'a>,
        kernel: &Kernel,
        group: &Group,
        first: NodeId,
    ) -> Verdict<usize> {
        let last = group.members.last().and_then(|last| last.node.as_u32().checked_sub(first.as_u32()));
        let nodes = last.and_then(|last| cursor.nodes.get(..=last as usize)).unwrap_or_default();
        let is_concat = |node: &Node| matches!(node.op, Op::Concat { .. });
        let numbers =
            nodes.iter().zip(first.as_u32()..).filter(|(node, _)| !is_concat(node)).map(|(_, number)| number);
        let follow = numbers.eq(group.members.iter().map(|member| member.node.as_u32()));
        let computes: Vec<&Compute> = nodes.iter().filter_map(Node::compute).collect();
        ensure!(
            follow && computes.len() == group.members.len(),
            Coverage,
            "its members are not the next nodes"
        );
        ensure!(kernel.copies.is_none(), Coverage, "it is skipped as a copy, which it is not");
        let check = |judge: &mut Judge| group::check(judge, kernel, group, nodes);
        if nodes.iter().any(is_concat) {
            self.judge.scoped(check)?;
        } else {
            self.prove_once(Signature::of(self.judge.plan, kernel, first, &computes), check)?;
        }
        let traffic = self.traffic(kernel, &computes, |tensor| group.views.contains_key(tensor))?;
        self.run(kernel, &traffic)?;
        Ok(nodes.len())
    }

    pub fn routine(&mut self, cursor: &mut Cursor<'a>, id: NodeId, node: &Node) -> Verdict {
        let [reads, writes] =
            [node.operands(), node.outputs()].map(|all| all.into_iter().map(Held::Tensor).collect());
        let mut traffic = Traffic { reads, writes, ..Traffic::default() };
        let mut kernels = vec![self.kernel_of(cursor, id)?];
        match node.op {
            Op::Sort { keys, axis, descending, output } => {
                self.run(kernels[0], &traffic)?;
                if let Some(second) = self.take_kernel(cursor, |kernel| nodes_of(kernel) == [id])? {
                    // Either kernel may be the one that sorts, so the second must not move what the first wrote.
                    ensure!(
                        second.writes == kernels[0].writes,
                        Order,
                        "the kernels of a sort differ in their rooms"
                    );
                    self.run(second, &traffic)?;
                    kernels.push(second);
                }
                Sorting { keys, axis, descending, output }.check(&mut self.judge, &kernels)?;
            }
            Op::Suppress(ref op) => {
                self.judge.scoped(|judge| routines::suppression(judge, kernels[0], op))?;
                self.run(kernels[0], &traffic)?;
            }
            Op::Fourier { signal, inverse, output } => {
                let transform = Transform { signal, inverse, output };
                let shared = transform.tables(&mut self.judge, kernels[0])?;
                let tables = Held::Buffer(shared.tables);
                self.run(kernels[0], &Traffic { writes: vec![tables], ..Traffic::default() })?;
                kernels.push(self.kernel_of(cursor, id)?);
                self.judge.scoped(|judge| transform.rows(judge, kernels[1], shared))?;
                traffic.reads.push(tables);
                self.run(kernels[1], &traffic)?;
            }
            Op::Forest { features, kind, output, .. } => {
                self.judge.scoped(|judge| Voting { features, kind, output }.check(judge, kernels[0]))?;
                self.run(kernels[0], &traffic)?;
            }
            _ => reject!(Coverage, "{id} is no routine"),
        }
        ensure!(
            kernels.iter().all(|kernel| kernel.copies.is_none()),
            Coverage,
            "it is skipped as a copy, which it is not"
        );
        Ok(())
    }
}
