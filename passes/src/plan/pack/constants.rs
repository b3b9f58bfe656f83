//! Keeps the packed copies of constants, so that layers, variants and forms which share weights share them packed.
//!
//! In a fat object, the first variant to pack a constant sets the panels' width and pairing. The tiles of the others cover
//! part of a panel, or several.

use std::sync::Arc;

use olc_ir::Machine;
use olc_ir::graph::{Constant, Value};
use olc_ir::plan::{Body, Buffer, BufferInfo, Buffers, Encoding, Space};
use rustc_hash::FxHashMap;

use super::blocking::{Blocking, Order};
use super::tables::PackedTable;

#[derive(Clone, Copy)]
pub struct Packed {
    pub buffer: Buffer,
    /// Of its panels.
    pub width: i64,
    pub paired: bool,
}

#[derive(Default)]
pub struct Packer {
    /// By the body that would pack the constant into itself.
    copies: FxHashMap<Body, Buffer>,
    pub(super) tables: Vec<PackedTable>,
    /// The most lanes of any vector that will read the constants, if several machines share them.
    shared_lanes: Option<i64>,
    /// The shared constants of earlier variants, and those of this one.
    fixed: FxHashMap<Order, Packed>,
    fresh: FxHashMap<Order, Packed>,
    /// The width of the panels that each constant was first packed in.
    widths: FxHashMap<Buffer, i64>,
    /// The same for another graph of the model, by the constants' fingerprints.
    inherited: FxHashMap<u64, i64>,
}

impl Packer {
    /// A packer for several variants, none of which has wider vectors than `widest`.
    pub fn shared_with(widest: &Machine) -> Self {
        Self { shared_lanes: Some(widest.lanes(4) as i64), ..Self::default() }
    }

    /// A packer for another graph of the model, which keeps to the panels that this one has in `buffers`.
    pub fn for_another_graph(&self, buffers: &Buffers) -> Self {
        let known =
            |(&source, &width): (&Buffer, _)| Some((buffers[source].constant()?.fingerprint(), width));
        let inherited = self.widths.iter().filter_map(known).collect();
        Self { inherited, shared_lanes: self.shared_lanes, ..Self::default() }
    }

    /// Makes the variants that follow read the constants as they have been packed so far.
    pub(super) fn fix_formats(&mut self) {
        self.fixed.extend(self.fresh.drain());
    }

    /// The packed copy of a constant, for vectors of so many lanes. No vector of any variant straddles two panels.
    pub(super) fn constant(&mut self, buffers: &mut Buffers, wanted: &Blocking, lanes: i64) -> Packed {
        let order = self.shared_lanes.map(|_| wanted.order(buffers));
        if let Some(&packed) = order.as_ref().and_then(|order| self.fixed.get(order)) {
            return packed;
        }
        let inherited = self.inherited_width(&buffers[wanted.source]).filter(|width| width % lanes == 0);
        let unit = inherited.unwrap_or(wanted.width);
        let mut width = unit;
        while width % self.shared_lanes.unwrap_or(1) != 0 {
            width += unit;
        }
        self.widths.entry(wanted.source).or_insert(width);
        let blocking = Blocking { width, ..wanted.clone() };
        let copy = self.copies.entry(blocking.packing(buffers, blocking.source));
        let packed = Packed {
            buffer: *copy.or_insert_with(|| add_packed(buffers, &blocking)),
            width,
            paired: blocking.paired,
        };
        if let Some(order) = order {
            self.fresh.entry(order).or_insert(packed);
        }
        packed
    }

    /// The width of the panels that another graph has packed `source` in.
    fn inherited_width(&self, source: &BufferInfo) -> Option<i64> {
        if self.inherited.is_empty() {
            return None;
        }
        self.inherited.get(&source.constant()?.fingerprint()).copied()
    }
}

/// Adds the buffer that `blocking` describes. It is a constant if its source is.
pub(super) fn add_packed(buffers: &mut Buffers, blocking: &Blocking) -> Buffer {
    let packing = blocking.packing(buffers, buffers.next_key());
    let source = &buffers[blocking.source];
    let elements = blocking.elements();
    let space = source.constant().map_or(Space::Workspace, |contents| {
        let value = |buffer: Buffer| Value::from_u32(buffer.as_u32());
        let recipe = packing.relocate(None, |buffer, address| (value(buffer), vec![address.clone()]));
        let packed = Constant::derive_with(recipe, source.dtype, vec![elements.offset() as usize], |_| {
            Some(contents.clone())
        });
        Space::Weights(packed.expect("axes alone decide what is packed of a constant"))
    });
    buffers.push(BufferInfo {
        dtype: source.dtype,
        elements,
        space,
        encoding: Encoding::Packed(Arc::new(packing)),
    })
}
