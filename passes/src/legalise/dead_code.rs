//! Removes what no store, prefetch, call or return depends on. A `Repeat` is taken to end.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use olc_ir::kernel::{Block, Carried, Function, Op, StackSlot, Stmt, Value};
use smallvec::SmallVec;

/// Needs each stack slot's address to be taken once, as the builder does.
pub(super) fn remove(function: &mut Function) {
    let mut uses = Uses::default();
    uses.block(&function.body);
    let mut live = EntitySet::new();
    while let Some(value) = uses.roots.pop() {
        if live.insert(value) {
            uses.roots.extend_from_slice(&uses.needs[value]);
        }
    }
    let old_stack = std::mem::take(&mut function.stack);
    Sweep { live, old_stack, stack: &mut function.stack }.block(&mut function.body);
}

#[derive(Default)]
struct Uses {
    /// The values that effects read, or that decide whether effects happen.
    roots: Vec<Value>,
    needs: SecondaryMap<Value, SmallVec<[Value; 4]>>,
}

impl Uses {
    /// Returns whether the block has an effect.
    fn block(&mut self, block: &Block) -> bool {
        block.stmts.iter().fold(false, |effect, stmt| self.stmt(stmt) | effect)
    }

    fn stmt(&mut self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Let(value, op) => {
                self.needs[*value] = op.operands();
                return false;
            }
            Stmt::For { start, end, carried, body, .. } => {
                return self.looped(carried, body, &[*start, *end]);
            }
            Stmt::Repeat { carried, body, again } => return self.looped(carried, body, &[*again]),
            Stmt::If { cond, then, otherwise, results } => {
                for (position, &result) in results.iter().enumerate() {
                    let yields = stmt.blocks().filter_map(|block| block.yields.get(position));
                    self.needs[result].extend(yields.chain([cond]).copied());
                }
                let effect = self.block(then) | self.block(otherwise);
                self.roots.extend(effect.then_some(cond));
                return effect;
            }
            Stmt::Store(access, value) => {
                self.roots.extend([access.address, *value].iter().chain(&access.mask))
            }
            Stmt::StoreBlocks(blocks, value) => self.roots.extend(blocks.addresses().chain([*value])),
            Stmt::StoreChannels(access, values) => self.roots.extend(values.iter().chain([&access.address])),
            Stmt::StorePointer { address, value, .. } => self.roots.extend([address, value]),
            Stmt::Prefetch { address, .. } => self.roots.push(*address),
            Stmt::Call { args, .. } => self.roots.extend(args),
            Stmt::Callback { address, args } => self.roots.extend(args.iter().chain([address])),
            Stmt::Parallel { executor, tasks, closure, .. } => self.roots.extend([executor, tasks, closure]),
            Stmt::Return(value) => self.roots.extend(value),
        }
        true
    }

    fn looped(&mut self, carried: &Carried, body: &Block, control: &[Value]) -> bool {
        for (position, (&param, &result)) in carried.params.iter().zip(&carried.results).enumerate() {
            self.needs[param]
                .extend([&carried.inits[position]].into_iter().chain(body.yields.get(position)).copied());
            self.needs[result].extend(control.iter().copied().chain([param]));
        }
        let effect = self.block(body);
        if effect {
            self.roots.extend(control);
        }
        effect
    }
}

struct Sweep<'a> {
    live: EntitySet<Value>,
    old_stack: PrimaryMap<StackSlot, u32>,
    stack: &'a mut PrimaryMap<StackSlot, u32>,
}

impl Sweep<'_> {
    fn block(&mut self, block: &mut Block) {
        block.stmts.retain_mut(|stmt| self.stmt(stmt));
    }

    /// Keeps, in each list, the positions at which `names` is live.
    fn retain<const N: usize>(&self, names: &mut Vec<Value>, lists: [&mut Vec<Value>; N]) {
        for list in lists {
            let mut names = names.iter();
            list.retain(|_| names.next().is_some_and(|&name| self.live.contains(name)));
        }
        names.retain(|&name| self.live.contains(name));
    }

    /// Returns whether the statement stays.
    fn stmt(&mut self, stmt: &mut Stmt) -> bool {
        match stmt {
            Stmt::Let(value, _) if !self.live.contains(*value) => false,
            Stmt::Let(_, Op::StackAddress(slot)) => {
                *slot = self.stack.push(self.old_stack[*slot]);
                true
            }
            Stmt::For { carried, body, .. } | Stmt::Repeat { carried, body, .. } => {
                self.retain(
                    &mut carried.params,
                    [&mut carried.inits, &mut carried.results, &mut body.yields],
                );
                self.block(body);
                !(body.stmts.is_empty() && carried.params.is_empty())
            }
            Stmt::If { then, otherwise, results, .. } => {
                self.retain(results, [&mut then.yields, &mut otherwise.yields]);
                self.block(then);
                self.block(otherwise);
                !(results.is_empty() && then.stmts.is_empty() && otherwise.stmts.is_empty())
            }
            _ => true,
        }
    }
}
