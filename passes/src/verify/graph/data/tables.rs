//! The ranges of the integers in constants, which are found by looking at each.

use olc_ir::graph::{Binary, Graph, Value};
use olc_ir::{DType, Number, Tensor};
use rustc_hash::FxHashMap;

use crate::verify::prover::interval::Interval;

/// An operation with a constant on its right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub op: Binary,
    pub operand: Number,
}

/// Some elements of a constant, each taken through some operations. That is how a field of a record is read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    pub table: Value,
    /// The position along the last axis, if only one is read.
    pub field: Option<usize>,
    pub steps: Vec<Step>,
}

#[derive(Default)]
pub struct Tables {
    ranges: FxHashMap<Column, Interval>,
}

impl Tables {
    pub fn range(&mut self, graph: &Graph, column: &Column) -> Interval {
        *self.ranges.entry(column.clone()).or_insert_with(|| {
            let info = &graph.values[column.table];
            let tensor = info.constant.as_ref().expect("a table is a constant").tensor();
            let fields = info.shape.last().and_then(|size| size.as_const()).unwrap_or(1);
            scan(&tensor, fields as usize, column)
        })
    }
}

fn scan(tensor: &Tensor, fields: usize, column: &Column) -> Interval {
    let dtype = tensor.dtype;
    let positions = (column.field.unwrap_or(0)..tensor.len()).step_by(column.field.map_or(1, |_| fields));
    let element = |position: usize| {
        let number = column
            .steps
            .iter()
            .fold(tensor.get(position), |number, step| step.op.apply(dtype, number, step.operand));
        if dtype == DType::U64 { Interval::point(number.0) } else { Interval::point(number.int()) }
    };
    positions.map(element).reduce(Interval::hull).unwrap_or(Interval::point(0))
}
