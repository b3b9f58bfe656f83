//! Gathers the functions that one variant of a program can reach, and the things that they refer to.

use std::hash::Hash;

use cranelift_entity::EntitySet;
use olc_ir::kernel::{FuncId, Program, Stmt};
use rustc_hash::FxHashMap;
use wasm_encoder::FuncType;

use super::body::{Body, Callee, Data, Item, Reference};
use super::lower::{Setting, lower};
use super::{maths, pool};
use crate::error::Result;
use crate::target::Target;
use crate::wasm32::{Feature, WasmLevel};

/// Distinct things, numbered in the order of their first mention.
pub struct Numbered<T> {
    pub all: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { all: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn add(&mut self, item: T) {
        self.numbers.entry(item).or_insert_with_key(|item| {
            self.all.push(item.clone());
            self.all.len() as u32 - 1
        });
    }

    pub fn number(&self, item: &T) -> u32 {
        self.numbers[item]
    }
}

/// What depends on the kind of file that a unit goes into.
#[derive(Clone, Copy)]
pub struct Destination {
    /// No buffer starts below this address.
    pub lowest_address: u32,
    pub has_pool: bool,
}

pub struct Unit {
    pub level: &'static WasmLevel,
    pub functions: Numbered<Callee>,
    /// That of each function.
    pub bodies: Vec<Body>,
    pub signatures: Numbered<FuncType>,
    /// The functions whose addresses are taken.
    pub pointed_to: Numbered<Callee>,
    pub data: Numbered<Data>,
}

fn tasks_of(program: &Program) -> EntitySet<FuncId> {
    let mut tasks = EntitySet::new();
    for function in program.functions.values() {
        function.body.walk(&mut |stmt| {
            if let Stmt::Parallel { task, .. } = stmt {
                tasks.insert(*task);
            }
        });
    }
    tasks
}

impl Unit {
    /// There is a target for each variant. Tells `lowered` of each of the program's functions that it has done.
    pub fn new(
        program: &Program,
        targets: &[Target],
        variant: usize,
        destination: Destination,
        lowered: &mut dyn FnMut(),
    ) -> Result<Self> {
        let level = WasmLevel::of_rank(targets[variant].rank());
        let setting = Setting {
            program,
            level,
            variants: targets.len(),
            variant: variant as u8,
            lowest_address: destination.lowest_address,
            tasks: &tasks_of(program),
        };
        let mut unit = Self {
            level,
            functions: Numbered::default(),
            bodies: Vec::new(),
            signatures: Numbered::default(),
            pointed_to: Numbered::default(),
            data: Numbered::default(),
        };
        let exported = program.functions.iter().filter(|(_, function)| function.exported);
        exported.for_each(|(id, _)| unit.functions.add(Callee::Function(id)));
        if destination.has_pool {
            unit.functions.add(Callee::PoolRun);
            unit.functions.add(Callee::PoolServe);
            unit.pointed_to.add(Callee::PoolRun);
        }
        while let Some(&callee) = unit.functions.all.get(unit.bodies.len()) {
            unit.add(match callee {
                Callee::Function(id) => lower(&program.functions[id], setting.tasks.contains(id), &setting)
                    .inspect(|_| lowered())?,
                Callee::Maths(function) => lower(&maths::define(function), false, &setting)?,
                Callee::PoolRun => pool::run(),
                Callee::PoolServe => pool::serve(),
            });
        }
        Ok(unit)
    }

    fn add(&mut self, body: Body) {
        self.signatures.add(body.signature.clone());
        for reference in body.references() {
            match reference {
                Reference::Call(callee) => self.functions.add(callee),
                Reference::FunctionPointer(callee) => {
                    self.functions.add(callee);
                    self.pointed_to.add(callee);
                }
                Reference::CallIndirect(kind) => self.signatures.add(kind.signature()),
                Reference::Address(data) => self.data.add(data),
                Reference::GetStackPointer | Reference::SetStackPointer => {}
            }
        }
        self.bodies.push(body);
    }

    pub fn has_tasks(&self) -> bool {
        self.pointed_to.all.iter().any(|callee| matches!(callee, Callee::Function(_)))
    }

    pub fn uses(&self, feature: Feature) -> bool {
        let mut items = self.bodies.iter().flat_map(|body| &body.items);
        items.any(|item| matches!(item, Item::Plain(instruction) if feature.concerns(instruction)))
    }

    /// The bytes of linear memory that the deepest chain of calls takes, not counting functions outside the unit.
    pub fn stack_bytes(&self) -> usize {
        let mut depths = vec![None; self.bodies.len()];
        (0..self.bodies.len()).map(|function| self.depth(function, &mut depths)).max().unwrap_or(0)
    }

    fn depth(&self, function: usize, depths: &mut [Option<usize>]) -> usize {
        if let Some(depth) = depths[function] {
            return depth;
        }
        let body = &self.bodies[function];
        let callees =
            body.callees().map(|callee| self.depth(self.functions.number(&callee) as usize, depths));
        let depth = body.frame_bytes + callees.max().unwrap_or(0);
        *depths[function].insert(depth)
    }
}
