//! Adds to a graph the checks of what could not be proved. None fails a run that is valid.
//!
//! Its computes are written as they stand. A [`Writer`](olc_ir::graph::Writer) would drop what the passes' own
//! reasoning finds needless, which is the very thing in doubt.

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{
    Binary, Compute, Failure, Fold, FoldKind, Graph, Node, Op, Scalar, ScalarOp, Source, Store, Value,
};
use olc_ir::{Atom, DType, Expr, Number};
use rustc_hash::FxHashMap;

use crate::verify::prover::{Domain, exact};

/// Where a check goes. Nodes are numbered as [`walk`](olc_ir::graph::walk) visits them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Start,
    Before(usize),
    After(usize),
    EndOfRegion { node: usize, region: usize },
    End,
}

/// A read of a compute, or one of its stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Touch {
    Read(Scalar),
    Store(usize),
}

pub enum Check {
    /// An assertion that all are at least zero.
    Sizes(Vec<Expr>),
    /// A compute of its own tests that a position lies below a size, at each point of some domains.
    Points { domains: Vec<Domain>, position: Expr, size: Expr },
    /// The compute that follows tests one position of an access as it makes it. If the test fails it uses position 0,
    /// or skips the access if the dimension may be empty.
    Index { touch: Touch, dimension: usize, may_be_empty: bool },
    /// Computes of their own count how often the one that follows writes each element of this target.
    WrittenOnce(Value),
}

pub struct Repair {
    pub place: Place,
    pub check: Check,
    /// What a run that fails the check reports.
    pub message: String,
    pub sources: Vec<Source>,
}

pub fn apply(graph: &mut Graph, repairs: Vec<Repair>) {
    if repairs.is_empty() {
        return;
    }
    let nodes = std::mem::take(&mut graph.nodes);
    let mut mender = Mender { graph, repairs: FxHashMap::default(), entered: 0 };
    repairs.into_iter().for_each(|repair| mender.repairs.entry(repair.place).or_default().push(repair));
    let mut mended = mender.checks_at(Place::Start, None);
    mended.extend(mender.nodes(nodes));
    mended.extend(mender.checks_at(Place::End, None));
    graph.nodes = mended;
}

/// A [`Check::Index`].
struct IndexCheck {
    dimension: usize,
    size: Expr,
    may_be_empty: bool,
    failure: Failure,
}

struct Mender<'a> {
    graph: &'a mut Graph,
    repairs: FxHashMap<Place, Vec<Repair>>,
    entered: usize,
}

fn push(compute: &mut Compute, op: ScalarOp, dtype: DType) -> Scalar {
    compute.scalars.push((op, dtype))
}

fn constant(compute: &mut Compute, value: i64, dtype: DType) -> Scalar {
    push(compute, ScalarOp::Const(Number::from_int(value).cast(DType::I64, dtype)), dtype)
}

/// A scalar that is `position`, and that fails the run unless it lies in `0..limit`.
fn checked(compute: &mut Compute, position: &Expr, limit: &Expr, failure: Failure) -> Scalar {
    let index = match position.as_atom() {
        Some(&Atom::Scalar(scalar)) => scalar,
        _ => {
            // A later copy sees through a plain index, and would judge the check by the passes' reasoning.
            let plain = push(compute, ScalarOp::Index(position.clone()), DType::I64);
            let floor = constant(compute, -1, DType::I64);
            push(compute, ScalarOp::Binary(Binary::Max, plain, floor), DType::I64)
        }
    };
    push(compute, ScalarOp::Checked { index, limit: limit.clone(), failure }, DType::I64)
}

/// Copies the scalars of a compute in order, so that others can be put between them.
struct Transcript {
    to: Compute,
    scalars: SecondaryMap<Scalar, Option<Scalar>>,
}

impl Transcript {
    fn of(from: &Compute) -> Self {
        let to = Compute { scalars: Default::default(), stores: Vec::new(), ..from.clone() };
        Self { to, scalars: SecondaryMap::new() }
    }

    fn scalar(&self, old: Scalar) -> Scalar {
        self.scalars[old].expect("operands come first")
    }

    fn expr(&self, expr: &Expr) -> Expr {
        exact::substitute(expr, &mut |atom| match atom {
            Atom::Scalar(old) => Some(Atom::Scalar(self.scalar(*old)).into()),
            _ => None,
        })
    }

    fn op(&self, old: &ScalarOp) -> ScalarOp {
        let mut op = old.clone();
        op.exprs_mut().iter_mut().for_each(|expr| *expr = self.expr(expr));
        op.arguments_mut().into_iter().for_each(|argument| *argument = self.scalar(*argument));
        op
    }

    fn exprs(&self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// Checks some positions of `index` where `guards` hold, and returns the further guards that the access needs.
    fn check_index(&mut self, index: &mut [Expr], guards: &[Expr], checks: &[IndexCheck]) -> Vec<Expr> {
        let mut further = Vec::new();
        for check in checks {
            let mut position = checked(&mut self.to, &index[check.dimension], &check.size, check.failure);
            if check.may_be_empty {
                // This is in a guard, so it is evaluated even where the access's other guards do not hold.
                if !guards.is_empty() {
                    let otherwise = constant(&mut self.to, 0, DType::I64);
                    position = push(
                        &mut self.to,
                        ScalarOp::When { guards: guards.to_vec(), then: position, otherwise },
                        DType::I64,
                    );
                }
                further.push(&check.size - 1 - Atom::Scalar(position));
            }
            index[check.dimension] = Atom::Scalar(position).into();
        }
        further
    }
}

fn with_checked_indices(compute: &Compute, checks: &FxHashMap<Touch, Vec<IndexCheck>>) -> Compute {
    let checks_of = |touch| checks.get(&touch).map_or(&[][..], Vec::as_slice);
    let mut copy = Transcript::of(compute);
    for (scalar, (op, dtype)) in &compute.scalars {
        let mut op = copy.op(op);
        let guards = copy.check_index(op.exprs_mut(), &[], checks_of(Touch::Read(scalar)));
        let mut new = push(&mut copy.to, op, *dtype);
        if !guards.is_empty() {
            let otherwise = constant(&mut copy.to, 0, *dtype);
            new = push(&mut copy.to, ScalarOp::When { guards, then: new, otherwise }, *dtype);
        }
        copy.scalars[scalar] = Some(new);
    }
    for (number, store) in compute.stores.iter().enumerate() {
        let mut index = copy.exprs(&store.index);
        let mut guards = copy.exprs(&store.guards);
        guards.extend(copy.check_index(&mut index, &guards, checks_of(Touch::Store(number))));
        let value = copy.scalar(store.value);
        copy.to.stores.push(Store { target: store.target, index, guards, value });
    }
    copy.to
}

impl Mender<'_> {
    fn nodes(&mut self, nodes: Vec<Node>) -> Vec<Node> {
        let mut mended = Vec::new();
        for mut node in nodes {
            let number = self.entered;
            self.entered += 1;
            let compute = if let Op::Compute(compute) = &mut node.op { Some(compute) } else { None };
            mended.extend(self.checks_at(Place::Before(number), compute));
            for (position, region) in node.regions_mut().iter_mut().enumerate() {
                region.nodes = self.nodes(std::mem::take(&mut region.nodes));
                region
                    .nodes
                    .extend(self.checks_at(Place::EndOfRegion { node: number, region: position }, None));
            }
            mended.push(node);
            mended.extend(self.checks_at(Place::After(number), None));
        }
        mended
    }

    /// The nodes that make the checks at a place. Those of indices go into the compute that follows it.
    fn checks_at(&mut self, place: Place, following: Option<&mut Compute>) -> Vec<Node> {
        let mut nodes = Vec::new();
        let mut indices: FxHashMap<Touch, Vec<IndexCheck>> = FxHashMap::default();
        let mut counts = Vec::new();
        let node = |op: Op, sources: &[Source]| Node { op, sources: sources.to_vec() };
        for Repair { check, message, sources, .. } in self.repairs.remove(&place).unwrap_or_default() {
            let failure = self.graph.failures.push(message);
            match check {
                Check::Sizes(holds) => nodes.push(node(Op::Assert { holds, failure }, &sources)),
                Check::Points { domains, position, size } => {
                    let sweep =
                        |domain| node(Op::Compute(self.sweep(domain, &position, &size, failure)), &sources);
                    nodes.extend(domains.iter().map(sweep));
                }
                Check::Index { touch, dimension, may_be_empty } => {
                    let compute = following.as_deref().expect("an index belongs to a compute");
                    let tensor = match touch {
                        Touch::Read(scalar) if let ScalarOp::Read(tensor, _) = compute.op(scalar) => *tensor,
                        Touch::Store(number) => compute.stores[number].target,
                        Touch::Read(_) => unreachable!("the scalar is a read"),
                    };
                    let size = self.graph.values[tensor].shape[dimension].clone();
                    indices.entry(touch).or_default().push(IndexCheck {
                        dimension,
                        size,
                        may_be_empty,
                        failure,
                    });
                }
                Check::WrittenOnce(target) => counts.push((target, failure, sources)),
            }
        }
        let Some(compute) = following else { return nodes };
        if !indices.is_empty() {
            *compute = with_checked_indices(compute, &indices);
        }
        for (target, failure, sources) in counts {
            nodes.extend(
                self.count_stores(compute, target, failure).map(|own| node(Op::Compute(own), &sources)),
            );
        }
        nodes
    }

    /// Ends a compute that has no index space: it evaluates `term` at each point of its axes where `guards` hold.
    fn evaluate_everywhere(&mut self, mut compute: Compute, guards: Vec<Expr>, term: Scalar) -> Compute {
        // A fold needs an axis.
        if compute.extents.is_empty() {
            compute.extents.push(Expr::ONE);
        }
        let fold = Fold {
            kind: FoldKind::Max,
            axes: compute.extents.keys().collect(),
            guards,
            terms: [term].into_iter().collect(),
        };
        let value = push(&mut compute, ScalarOp::Fold(fold), DType::I64);
        let target = self.graph.add_value(DType::I64, Vec::new());
        compute.stores.push(Store { target, index: Vec::new(), guards: Vec::new(), value });
        compute
    }

    /// Runs over just the axes that the position and the guards use.
    fn sweep(&mut self, domain: &Domain, position: &Expr, size: &Expr, failure: Failure) -> Compute {
        let mut compute = Compute::default();
        let mut axes = SecondaryMap::new();
        let mut guards = Vec::new();
        for (axis, extent) in &domain.extents {
            match domain.guards.iter().chain([position]).any(|expr| expr.uses(*axis)) {
                true => axes[*axis] = Expr::from(compute.extents.push(extent.clone())),
                false => guards.push(extent - 1),
            }
        }
        let renamed = |expr: &Expr| {
            exact::substitute(expr, &mut |atom| {
                if let Atom::Axis(axis) = atom { Some(axes[*axis].clone()) } else { None }
            })
        };
        guards.extend(domain.guards.iter().map(renamed));
        let term = checked(&mut compute, &renamed(position), size, failure);
        self.evaluate_everywhere(compute, guards, term)
    }

    /// Computes that clear a count for each element of `target`, add 1 for each store to it, and test the counts.
    fn count_stores(&mut self, compute: &Compute, target: Value, failure: Failure) -> [Compute; 3] {
        const COUNT: DType = DType::I64;
        let shape = self.graph.values[target].shape.clone();
        let [zeros, counts] = [(); 2].map(|()| self.graph.add_value(COUNT, shape.clone()));
        let over_elements = Compute { extents: shape.into_iter().collect(), ..Compute::default() };
        let element: Vec<Expr> = over_elements.extents.keys().map(Expr::from).collect();

        let mut clear = Compute { axes: over_elements.extents.keys().collect(), ..over_elements.clone() };
        let value = constant(&mut clear, 0, COUNT);
        clear.stores.push(Store { target: zeros, index: element.clone(), guards: Vec::new(), value });

        let stores: Vec<&Store> = compute.stores.iter().filter(|store| store.target == target).collect();
        let used = compute.cone(stores.iter().flat_map(|store| store.operands().into_iter().rev().skip(1)));
        let mut copy = Transcript::of(compute);
        for (scalar, (op, dtype)) in compute.scalars.iter().filter(|(scalar, _)| used[*scalar]) {
            let op = copy.op(op);
            copy.scalars[scalar] = Some(push(&mut copy.to, op, *dtype));
        }
        // All reads of one point come before its stores, so each store gets a position of a further axis.
        let turn = copy.to.extents.push(stores.len().into());
        copy.to.axes.push(turn);
        let one = constant(&mut copy.to, 1, COUNT);
        for (number, store) in stores.into_iter().enumerate() {
            let index = copy.exprs(&store.index);
            let gap = Expr::from(turn) - number;
            let guards = [copy.exprs(&store.guards), vec![-&gap, gap]].concat();
            let old = push(&mut copy.to, ScalarOp::Read(counts, index.clone()), COUNT);
            let value = push(&mut copy.to, ScalarOp::Binary(Binary::Add, old, one), COUNT);
            copy.to.stores.push(Store { target: counts, index, guards, value });
        }
        let count = Compute { initial: Some(zeros), ..copy.to };

        let mut test = over_elements;
        let times = push(&mut test, ScalarOp::Read(counts, element), COUNT);
        let term = checked(&mut test, &(Expr::from(Atom::Scalar(times)) - 1), &Expr::ONE, failure);
        [clear, count, self.evaluate_everywhere(test, Vec::new(), term)]
    }
}
