//! Gives values locals, and takes each back after the value's last use.
//!
//! Few locals keep the code short, and an engine's first compiler quick. A value that a loop carries tends to stay
//! in one local, so that the loop's end moves nothing.

use std::collections::BTreeMap;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use olc_ir::kernel::Value;
use wasm_encoder::ValType;

use crate::wasm::body::Vector;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Local(u32);
entity_impl!(Local);

pub struct Locals {
    types: PrimaryMap<Local, ValType>,
    params: usize,
    /// How many values and open statements have each local. It is free if none does.
    holders: SecondaryMap<Local, u32>,
    free: Vec<Local>,
    homes: SecondaryMap<Value, PackedOption<Local>>,
    remaining_uses: SecondaryMap<Value, u32>,
    /// How many blocks lie around the one that defines each value.
    depths: SecondaryMap<Value, usize>,
    /// For each open block, its values whose last use lies in its current statement. A loop there may come
    /// back to that use, so they live until the statement ends.
    dying: Vec<Vec<Value>>,
    constants: BTreeMap<Vector, Local>,
}

impl Locals {
    pub fn new(params: &[ValType], uses: SecondaryMap<Value, u32>) -> Self {
        let types: PrimaryMap<Local, ValType> = params.iter().copied().collect();
        let mut holders = SecondaryMap::new();
        types.keys().for_each(|param| holders[param] = 1);
        Self {
            types,
            params: params.len(),
            holders,
            free: Vec::new(),
            homes: SecondaryMap::new(),
            remaining_uses: uses,
            depths: SecondaryMap::new(),
            dying: vec![Vec::new()],
            constants: BTreeMap::new(),
        }
    }

    /// The types of those that are no parameters.
    pub fn declared(&self) -> Vec<ValType> {
        self.types.values().skip(self.params).copied().collect()
    }

    pub fn of(&self, value: Value) -> Option<Local> {
        self.homes[value].expand()
    }

    /// The local that holds a vector for the whole function.
    pub fn constant(&mut self, bytes: Vector) -> Local {
        *self.constants.entry(bytes).or_insert_with(|| self.types.push(ValType::V128))
    }

    pub fn constants(&self) -> impl Iterator<Item = (Vector, Local)> {
        self.constants.iter().map(|(&bytes, &local)| (bytes, local))
    }

    /// A free local, which the caller holds until it is [released](Self::release).
    pub fn take(&mut self, ty: ValType) -> Local {
        let local = match self.free.iter().rposition(|&local| self.types[local] == ty) {
            Some(position) => self.free.remove(position),
            None => self.types.push(ty),
        };
        self.holders[local] = 1;
        local
    }

    pub fn release(&mut self, local: Local) {
        self.holders[local] -= 1;
        if self.holders[local] == 0 {
            self.free.push(local);
        }
    }

    /// Has a value of the current block hold a local, until its last use.
    pub fn bind(&mut self, value: Value, local: Local) {
        self.homes[value] = local.into();
        self.depths[value] = self.dying.len() - 1;
        self.holders[local] += 1;
        if self.remaining_uses[value] == 0 {
            self.dying[self.depths[value]].push(value);
        }
    }

    /// Counts one use of each.
    pub fn consume(&mut self, values: impl IntoIterator<Item = Value>) {
        for value in values {
            self.remaining_uses[value] -= 1;
            if self.remaining_uses[value] == 0 && self.homes[value].is_some() {
                self.dying[self.depths[value]].push(value);
            }
        }
    }

    /// Frees the locals of the values that the statement was the last to use.
    pub fn end_statement(&mut self) {
        for value in std::mem::take(self.dying.last_mut().expect("a block is open")) {
            self.release(self.homes[value].expect("only values that have locals die"));
        }
    }

    /// Ends a statement that defines `value`, and gives that a local: if it can, one that a loop carries and that
    /// an operand has just left.
    pub fn define(&mut self, value: Value, ty: ValType) -> Local {
        let dying =
            self.dying.last().expect("a block is open").iter().filter_map(|&operand| self.of(operand));
        let carried = dying.rev().find(|&local| self.types[local] == ty && self.holders[local] > 1);
        self.end_statement();
        let local = carried.inspect(|&local| self.holders[local] += 1).unwrap_or_else(|| self.take(ty));
        self.bind(value, local);
        self.release(local);
        local
    }

    /// The local for what a loop carries from `init` on, which the caller holds. It is that of `init` itself, if
    /// nothing else reads that again.
    pub fn carry(&mut self, init: Value, ty: ValType) -> Local {
        let is_last_use = self.remaining_uses[init] == 1 && self.depths[init] == self.dying.len() - 1;
        match self.of(init) {
            Some(local) if is_last_use => {
                self.holders[local] += 1;
                local
            }
            _ => self.take(ty),
        }
    }

    pub fn open_block(&mut self) {
        self.dying.push(Vec::new());
    }

    pub fn close_block(&mut self) {
        self.end_statement();
        self.dying.pop();
    }
}
