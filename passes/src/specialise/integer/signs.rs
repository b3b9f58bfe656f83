//! Stores quantised activations as signed bytes, for a machine whose dot product wants both its operands signed.
//!
//! Needs views to be inlined, maps not to be, and zero points to be literals. Each byte and its zero point move down
//! by 128, so every dequantised value stays. A tensor that is left unsigned is copied for its products.

use olc_ir::graph::{Binary, Compute, Copier, Graph, Node, Op, ScalarOp, Value, Writer, keep_reads};
use olc_ir::scalar::SIGN_SHIFT;
use olc_ir::{DType, Number};
use rustc_hash::{FxHashMap, FxHashSet};

use super::product::contraction;
use crate::rewrite::quantised::{Dequantised, dequantises, quantises};
use crate::rewrite::{Uses, for_each_region, is_map};

pub fn run(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, kept| {
        let uses = Uses::new(nodes, kept);
        let products =
            nodes.iter().filter(|node| node.compute().is_some_and(|own| contraction(own).is_some()));
        let operands: FxHashSet<Value> = products.flat_map(Node::inputs).collect();
        let mut readers = FxHashMap::<Value, Vec<usize>>::default();
        for (position, node) in nodes.iter().enumerate() {
            if let Some(reader) = node.compute().and_then(Reader::of) {
                readers.entry(reader.bytes.tensor).or_default().push(position);
            }
        }
        for position in 0..nodes.len() {
            let Some(writer) = nodes[position].compute().filter(quantises_to_unsigned) else { continue };
            let tensor = writer.stores[0].target;
            let own = readers.remove(&tensor).unwrap_or_default();
            let is_multiplied =
                own.iter().flat_map(|&reader| nodes[reader].outputs()).any(|real| operands.contains(&real));
            if !is_multiplied || own.len() != uses.readers(tensor) {
                continue;
            }
            graph.values[tensor].dtype = DType::I8;
            nodes[position].op = Op::Compute(signed_quantiser(writer));
            for reader in own {
                let signed = nodes[reader].compute().and_then(Reader::of).map(|reader| reader.signed());
                nodes[reader].op = Op::Compute(signed.expect("each reader has one tensor of bytes"));
            }
        }
    });
}

fn quantises_to_unsigned(map: &&Compute) -> bool {
    is_map(map) && quantises(map) && map.dtype(map.stores[0].value) == DType::U8
}

/// The byte is moved after it is made, so that a NaN keeps the lowest level.
fn signed_quantiser(map: &Compute) -> Compute {
    let (mut writer, point) = Writer::over(map.shape());
    let mut copier = Copier::at(map, &point);
    let byte = copier.scalar(&mut writer, map.stores[0].value, &mut keep_reads);
    let level = writer.push(ScalarOp::Cast(byte), DType::I32);
    let shift = writer.push(ScalarOp::Const(Number::from_int(SIGN_SHIFT)), DType::I32);
    let moved = writer.binary(Binary::Sub, level, shift);
    copier.replace(map.stores[0].value, writer.push(ScalarOp::Cast(moved), DType::I8));
    writer.copy_stores(&mut copier, &mut keep_reads);
    writer.finish(None)
}

/// A map that dequantises unsigned bytes, and reads no others.
struct Reader<'a> {
    map: &'a Compute,
    bytes: Dequantised<'a>,
    zero: i64,
}

impl<'a> Reader<'a> {
    fn of(map: &'a Compute) -> Option<Self> {
        let map = Some(map).filter(|map| is_map(map) && dequantises(map))?;
        let bytes = Dequantised::of(map, map.stores[0].value).filter(|bytes| bytes.dtype == DType::U8)?;
        let zero = match bytes.zero.map(|zero| map.op(zero)) {
            Some(ScalarOp::Const(zero)) => zero.int(),
            Some(_) => return None,
            None => 0,
        };
        let reads_of_bytes = map.reads().filter(|&(read, ..)| map.dtype(read) == DType::U8);
        (reads_of_bytes.count() == 1).then_some(Self { map, bytes, zero })
    }

    fn signed(&self) -> Compute {
        let (mut writer, point) = Writer::over(self.map.shape());
        let mut copier = Copier::at(self.map, &point);
        let index = copier.exprs(&mut writer, self.bytes.index, &mut keep_reads);
        let byte = writer.push(ScalarOp::Read(self.bytes.tensor, index), DType::I8);
        let level = writer.push(ScalarOp::Cast(byte), DType::I32);
        let zero = writer.push(ScalarOp::Const(Number::from_int(self.zero - SIGN_SHIFT)), DType::I32);
        copier.replace(self.bytes.steps, writer.binary(Binary::Sub, level, zero));
        writer.copy_stores(&mut copier, &mut keep_reads);
        writer.finish(None)
    }
}
