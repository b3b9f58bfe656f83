//! One linear layer of every expert.

use olc_ir::graph::{Builder, Columns, FoldKind, Levels, QuantisedMatrix, Value, ZeroPoints};
use olc_ir::{DType, Expr};

use crate::ops::common::operands::{dims, positive, require_shape};
use crate::ops::quant::code_bits;
use crate::{ElemType, Error, Node, Result};

enum Weights {
    /// `[experts, columns, depth]`.
    Real(Value),
    /// With the columns of one expert after those of another.
    Quantised { all: QuantisedMatrix, rounds_rows: bool },
}

pub struct Projection {
    experts: Expr,
    pub columns: Expr,
    pub depth: Expr,
    weights: Weights,
    /// `[experts, columns]`.
    bias: Option<Value>,
}

impl Projection {
    /// MoE's projection `number`, for rows of `width`.
    pub fn real(node: &Node, graph: &mut Builder, number: usize, width: &Expr) -> Result<Self> {
        let weights = node.numeric(2 * number)?;
        let [experts, columns, depth] = dims(graph, weights, "weights")?;
        require_shape(graph, weights, &[experts.clone(), columns.clone(), width.clone()], "weights")?;
        Ok(Self {
            experts,
            columns,
            depth,
            weights: Weights::Real(weights),
            bias: node.optional(2 * number + 1),
        })
    }

    /// QMoE's projection `number`, for rows of `width`.
    pub fn quantised(node: &Node, graph: &mut Builder, number: usize, width: &Expr) -> Result<Self> {
        let bits = node.int_or("expert_weight_bits", 4)?;
        let bits = code_bits(node.int_or(&format!("fc{number}_expert_weight_bits"), bits)?)?;
        let per_byte = 8 / bits;
        let position = 3 * number - 1;
        let bytes = node.input(position)?;
        ensure!(node.elem(position)? == ElemType::U8, "needs uint8 weights, not {}", node.elem(position)?);
        let [Some(experts @ 1..), Some(columns @ 1..), Some(row @ 1..)] =
            dims(graph, bytes, "weights")?.map(|size| size.as_const())
        else {
            return Err(Error::unsupported("needs weights whose sizes are fixed, and not 0"));
        };
        let depth = row * per_byte;
        graph.require_equal(width, &depth.into(), |graph| {
            format!("has weights for rows of {depth}, not of {}", graph.describe(width))
        })?;

        // The scales show whether a column has blocks, even if the attribute is left out.
        let scales = node.numeric(position + 1)?;
        let has_blocks = graph.rank(scales) == 3;
        let size = match node.int_or("block_size", 0)? {
            _ if !has_blocks => depth,
            0 => depth / graph.shape(scales)[2].as_const().unwrap_or(1).clamp(1, depth),
            _ => positive(node, "block_size", None)?,
        };
        ensure!(depth % size == 0, "cannot cut rows of {depth} into blocks of {size}");
        if size * bits % 32 != 0 {
            return Err(Error::unsupported("has blocks of weights that are not multiples of four bytes"));
        }
        let blocks = depth / size;
        let stored = [experts, columns, blocks].map(Expr::from);
        require_shape(graph, scales, &stored[..2 + usize::from(has_blocks)], "scales")?;
        let cells = [experts * columns, blocks].map(Expr::from);
        let zero_points = match node.optional(10 + number) {
            None => ZeroPoints::Middle,
            Some(zeros) => {
                ensure!(node.elem(10 + number)? == ElemType::U8, "needs uint8 zero points");
                let mut shape = graph.shape(scales);
                let last = shape.len() - 1;
                shape[last] = shape[last].div_ceil(per_byte);
                require_shape(graph, zeros, &shape, "zero points")?;
                if has_blocks {
                    ZeroPoints::Codes(graph.reshape(zeros, &[cells[0].clone(), shape[last].clone()])?)
                } else {
                    let each = graph.compute(&stored[..2], |scope, index| {
                        scope.read_code(zeros, bits, index).cast(DType::F32)
                    })?;
                    ZeroPoints::Real(graph.reshape(each, &cells)?)
                }
            }
        };
        let all = QuantisedMatrix {
            columns: experts * columns,
            depth,
            codes: bytes,
            bits,
            block_size: size,
            scales: graph.reshape(scales, &cells)?,
            levels: Levels::Linear { zero_points, groups: None },
        };
        // The operator defines blocks of 8 bits to round their rows at every level of accuracy.
        let may_round = node.int_or("accuracy_level", 0)? == 4 || bits == 8;
        let rounds_rows = may_round && has_blocks && all.can_round_rows();
        Ok(Self {
            experts: experts.into(),
            columns: columns.into(),
            depth: depth.into(),
            weights: Weights::Quantised { all, rounds_rows },
            bias: node.optional(position + 2),
        })
    }

    /// Needs the weights and the bias to be for so many experts and columns.
    pub fn require_size(&self, graph: &mut Builder, experts: &Expr, columns: &Expr) -> Result<()> {
        for (own, needed, what) in [(&self.experts, experts, "experts"), (&self.columns, columns, "columns")]
        {
            graph.require_equal(own, needed, |graph| {
                format!(
                    "has weights for {} {what}, and needs {}",
                    graph.describe(own),
                    graph.describe(needed)
                )
            })?;
        }
        let shape = [self.experts.clone(), self.columns.clone()];
        self.bias.iter().try_for_each(|&bias| require_shape(graph, bias, &shape, "a bias"))
    }

    /// The product of `f32` rows with one expert's weights, plus its bias.
    pub fn apply(&self, graph: &mut Builder, expert: &Expr, rows: Value) -> Result<Value> {
        let shape = [graph.shape(rows).remove(0), self.columns.clone()];
        let product = match &self.weights {
            Weights::Real(weights) => graph.compute(&shape, |scope, index| {
                let along = scope.axes(std::slice::from_ref(&self.depth));
                let x = scope.read(rows, &[index[0].clone(), along[0].clone()]);
                let weight = scope.read(*weights, &[expert.clone(), index[1].clone(), along[0].clone()]);
                scope.fold(FoldKind::DOT, &along, Vec::new(), &[x, weight.cast(DType::F32)])
            })?,
            Weights::Quantised { all, rounds_rows } => {
                let own = Columns { first: expert * &self.columns, count: self.columns.clone() };
                graph.quantised_product(rows, all.clone(), own, *rounds_rows)?
            }
        };
        let Some(bias) = self.bias else { return Ok(product) };
        Ok(graph.compute(&shape, |scope, index| {
            scope.read(product, index)
                + scope.read(bias, &[expert.clone(), index[1].clone()]).cast(DType::F32)
        })?)
    }
}
