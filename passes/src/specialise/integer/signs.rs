//! Stores quantised activations as signed bytes, for a machine whose dot product wants both its operands signed.
//!
//! Needs views to be inlined, maps not to be, and zero points to be literals. Each byte and its zero point move down
//! by 128, so every dequantised value stays. A tensor that is left unsigned is copied for its products.

use olc_ir::graph::{
    Binary, Compute, Copier, Graph, Node, Op, Scalar, ScalarOp, Unary, Value, Writer, keep_reads,
};
use olc_ir::{DType, Number};
use rustc_hash::{FxHashMap, FxHashSet};

use super::product::contraction;
use crate::rewrite::quantised::{Dequantised, dequantises, quantises};
use crate::rewrite::{Uses, for_each_region, is_map};

const SHIFT: i64 = 128;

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
            let Some(writer) = nodes[position].compute().and_then(Quantiser::of) else { continue };
            let tensor = writer.map.stores[0].target;
            let own = readers.remove(&tensor).unwrap_or_default();
            let is_multiplied =
                own.iter().flat_map(|&reader| nodes[reader].outputs()).any(|real| operands.contains(&real));
            if !is_multiplied || own.len() != uses.readers(tensor) {
                continue;
            }
            graph.values[tensor].dtype = DType::I8;
            nodes[position].op = Op::Compute(writer.signed());
            for reader in own {
                let signed = nodes[reader].compute().and_then(Reader::of).map(|reader| reader.signed());
                nodes[reader].op = Op::Compute(signed.expect("each reader has one tensor of bytes"));
            }
        }
    });
}

/// A map that gives `u8(whole + zero)`.
struct Quantiser<'a> {
    map: &'a Compute,
    whole: Scalar,
    zero: f64,
}

impl<'a> Quantiser<'a> {
    fn of(map: &'a Compute) -> Option<Self> {
        let map = Some(map).filter(|map| is_map(map) && quantises(map))?;
        let (ScalarOp::Cast(level), DType::U8) = map.scalars[map.stores[0].value] else { return None };
        let (whole, zero) = match *map.op(level) {
            ScalarOp::Binary(Binary::Add, whole, zero) if let ScalarOp::Const(zero) = map.op(zero) => {
                (whole, zero.float())
            }
            _ => (level, 0.0),
        };
        let is_rounded = matches!(map.scalars[whole], (ScalarOp::Unary(Unary::RoundEven, _), DType::F32));
        (is_rounded && zero.fract() == 0.0 && (0.0..=u8::MAX.into()).contains(&zero)).then_some(Self {
            map,
            whole,
            zero,
        })
    }

    fn signed(&self) -> Compute {
        let (mut writer, point) = Writer::over(self.map.shape());
        let mut copier = Copier::at(self.map, &point);
        let whole = copier.scalar(&mut writer, self.whole, &mut keep_reads);
        let zero = writer.float(self.zero - SHIFT as f64, DType::F32);
        let level = writer.binary(Binary::Add, whole, zero);
        copier.replace(self.map.stores[0].value, writer.push(ScalarOp::Cast(level), DType::I8));
        writer.copy_stores(&mut copier, &mut keep_reads);
        writer.finish(None)
    }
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
        let zero = writer.push(ScalarOp::Const(Number::from_int(self.zero - SHIFT)), DType::I32);
        copier.replace(self.bytes.steps, writer.binary(Binary::Sub, level, zero));
        writer.copy_stores(&mut copier, &mut keep_reads);
        writer.finish(None)
    }
}
