//! Mixtures of experts: MoE, and QMoE, whose weights are quantised.
//!
//! The tokens are sorted by the experts that they choose. A loop then visits each expert that has any, and
//! multiplies just those tokens by its weights, so an expert that no token chooses costs nothing.

mod projection;
mod routing;

use olc_ir::graph::{Builder, Term, Value};
use olc_ir::{DType, Expr};

use self::projection::Projection;
use self::routing::{Routing, Visit};
use super::attention::refuse;
use crate::ops::Operator;
use crate::ops::common::loops::{Next, recur_while};
use crate::ops::common::operands::{dims, divide};
use crate::ops::elementwise::activation::gelu_tanh;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "com.microsoft";
    "MoE" => moe,
    "QMoE" => qmoe,
};

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Relu,
    SquaredRelu,
    Gelu,
    Silu,
    Identity,
    SwiGlu,
    GeGlu,
}

/// Where the values that an activation gates are.
#[derive(Clone, Copy, PartialEq)]
enum Fusion {
    /// In a third projection, if there is one.
    Apart,
    /// In the first projection's odd columns, or in its second half.
    Interleaved,
    Halves,
}

struct Activation {
    function: Function,
    fusion: Fusion,
    alpha: f64,
    beta: f64,
    limit: f64,
    limits_after: bool,
}

impl Activation {
    fn of(node: &Node) -> Result<Self> {
        let functions = [
            ("relu", Function::Relu),
            ("relu2", Function::SquaredRelu),
            ("gelu", Function::Gelu),
            ("silu", Function::Silu),
            ("identity", Function::Identity),
            ("swiglu", Function::SwiGlu),
            ("geglu", Function::GeGlu),
        ];
        let function = node.choice("activation_type", &functions)?;
        let code = node.int_or("swiglu_fusion", 0)?;
        ensure!((0..=2).contains(&code), "needs a \"swiglu_fusion\" from 0 to 2, not {code}");
        let fusion = match function {
            Function::SwiGlu | Function::GeGlu => {
                [Fusion::Apart, Fusion::Interleaved, Fusion::Halves][code as usize]
            }
            _ => Fusion::Apart,
        };
        Ok(Self {
            function,
            fusion,
            alpha: node.float_or("activation_alpha", 1.0)?,
            beta: node.float_or("activation_beta", 0.0)?,
            limit: node.float_or("swiglu_limit", f64::INFINITY)?,
            limits_after: node.flag_or("swiglu_limit_after_activation", false)?,
        })
    }

    fn apply<'a>(&self, x: Term<'a>, gated: Option<Term<'a>>) -> Term<'a> {
        let swish = |x: Term<'a>| x * (x * self.alpha).sigmoid();
        let gate = match self.function {
            Function::Relu => x.max(0.0),
            Function::SquaredRelu => x.max(0.0) * x.max(0.0),
            Function::Gelu | Function::GeGlu => gelu_tanh(x),
            Function::Silu => x * x.sigmoid(),
            Function::Identity => x,
            Function::SwiGlu if self.limits_after => swish(x).min(self.limit),
            Function::SwiGlu => swish(x.min(self.limit)),
        };
        match gated {
            Some(gated) if self.function == Function::SwiGlu => {
                gate * (gated.clamp(-self.limit, self.limit) + self.beta)
            }
            Some(gated) => gate * gated,
            None => gate,
        }
    }
}

/// The feed-forward network of every expert.
struct Experts {
    first: Projection,
    gated: Option<Projection>,
    activation: Activation,
    last: Projection,
}

impl Experts {
    /// `read` gives the projection that the operator numbers 1, 2 or 3, for rows of some width.
    fn new(
        node: &Node,
        graph: &mut Builder,
        has_third: bool,
        read: impl Fn(&mut Builder, usize, &Expr) -> Result<Projection>,
    ) -> Result<Self> {
        let activation = Activation::of(node)?;
        let is_fused = activation.fusion != Fusion::Apart;
        let needs_gate = matches!(activation.function, Function::SwiGlu | Function::GeGlu);
        ensure!(!(is_fused && has_third), "cannot have a third projection as well as a \"swiglu_fusion\"");
        ensure!(!needs_gate || is_fused || has_third, "needs a third projection or a \"swiglu_fusion\"");
        let width = graph.shape(node.numeric(0)?).pop().unwrap_or(Expr::ONE);
        let first = read(graph, 1, &width)?;
        let inner = divide(graph, &first.columns, &(1 + i64::from(is_fused)).into(), "columns", "halves")?;
        let gated = has_third.then(|| read(graph, 3, &width)).transpose()?;
        let last = read(graph, 2, &inner)?;
        let [_, count] = dims(graph, node.numeric(1)?, "scores of experts")?;
        first.require_size(graph, &count, &first.columns)?;
        gated.iter().try_for_each(|gated| gated.require_size(graph, &count, &inner))?;
        last.require_size(graph, &count, &width)?;
        Ok(Self { first, gated, activation, last })
    }

    /// What one expert makes of some rows.
    fn apply(&self, graph: &mut Builder, expert: &Expr, rows: Value) -> Result<Value> {
        let first = self.first.apply(graph, expert, rows)?;
        let gated = self.gated.as_ref().map(|gated| gated.apply(graph, expert, rows)).transpose()?;
        let inner = &self.last.depth;
        let hidden = graph.compute(&[graph.shape(rows).remove(0), inner.clone()], |scope, index| {
            let column = |column: Expr| scope.read(first, &[index[0].clone(), column]);
            let own = index[1].clone();
            match self.activation.fusion {
                Fusion::Apart => {
                    self.activation.apply(column(own), gated.map(|gated| scope.read(gated, index)))
                }
                Fusion::Interleaved => self.activation.apply(column(&own * 2), Some(column(&own * 2 + 1))),
                Fusion::Halves => self.activation.apply(column(own.clone()), Some(column(own + inner))),
            }
        })?;
        self.last.apply(graph, expert, hidden)
    }

    /// The sum, for each token of `x`, of its shares of the results of its experts.
    fn mix(&self, graph: &mut Builder, x: Value, routing: &Routing) -> Result<Value> {
        let shape = graph.shape(x);
        let dtype = graph.dtype(x);
        ensure!(
            matches!(shape.len(), 2 | 3) && dtype.is_float(),
            "needs floats of rank 2 or 3, not {dtype}{}",
            graph.describe(x)
        );
        let tokens: Expr = shape[..shape.len() - 1].iter().product();
        graph.require_equal(&tokens, &routing.tokens, |_| "needs a row of scores for each token".into())?;
        let width = &self.first.depth;
        let matrix = [routing.tokens.clone(), width.clone()];
        let x = graph.reshape(x, &matrix)?;
        let start = vec![graph.fill(DType::I64, &[], 0.0)?, graph.fill(DType::F32, &matrix, 0.0)?];
        let results = recur_while(graph, &routing.choices(), start, |graph, _, state| {
            let done = state[0];
            let sums = state[1];
            let Visit { expert, choices, end } = routing.visit(graph, done)?;
            let own = [graph.count(choices), width.clone()];
            let rows = graph.compute(&own, |scope, index| {
                let token = routing.token(scope.read(choices, &index[..1]));
                scope.read(x, &[token, index[1].clone()]).cast(DType::F32)
            })?;
            let results = self.apply(graph, &expert, rows)?;
            let sums = graph.update(sums, &own, |scope, sums, index| {
                let choice = scope.read(choices, &index[..1]);
                let place = [routing.token(choice), index[1].clone()];
                let sum = scope.read(sums, &place) + scope.read(results, index) * routing.share(choice);
                scope.store(sums, &place, Vec::new(), sum);
            })?;
            let go = (routing.choices() - &end - 1).step();
            Ok(Next { state: vec![graph.from_elements(&[], &[end])?, sums], go })
        })?;
        let y = graph.cast(results[1], dtype)?;
        Ok(graph.reshape(y, &shape)?)
    }
}

fn moe(node: &Node, graph: &mut Builder) -> Result<Value> {
    let experts = Experts::new(node, graph, node.optional(6).is_some(), |graph, number, depth| {
        Projection::real(node, graph, number, depth)
    })?;
    let routing = Routing::new(node, graph, None, node.flag_or("normalize_routing_weights", false)?)?;
    experts.mix(graph, node.numeric(0)?, &routing)
}

fn qmoe(node: &Node, graph: &mut Builder) -> Result<Value> {
    let kind = node.string_or("quant_type", "int")?;
    refuse(kind != "int", &format!("weights of the type \"{kind}\""))?;
    refuse(node.int_or("weights_prepacked", -1)? == 1, "weights that are laid out for one engine")?;
    refuse(
        (15..=20).any(|position| node.optional(position).is_some()),
        "global scales or scales of activations",
    )?;
    let experts = Experts::new(node, graph, node.optional(8).is_some(), |graph, number, depth| {
        Projection::quantised(node, graph, number, depth)
    })?;
    // On the CPU, ONNX Runtime takes its softmax over the chosen experts alone, whatever the attribute says.
    let weights = node.optional(14);
    let normalises = node.flag_or("normalize_routing_weights", false)? || weights.is_none();
    let routing = Routing::new(node, graph, weights, normalises)?;
    experts.mix(graph, node.numeric(0)?, &routing)
}
