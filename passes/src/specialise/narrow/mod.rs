//! Does arithmetic on integers in the narrowest type that gives the same result, so that a vector has more lanes.
//!
//! Needs fusion to be over. The interval of each tensor is carried from the compute that makes it to those that read
//! it. A compute changes only if all that its vectors would hold then fits in 8 or 16 bits, and a tensor that it
//! passes on to other computes is then stored as narrow as its interval allows.

mod divide;
mod idioms;
mod narrower;

use olc_ir::DType;
use olc_ir::graph::{Compute, Constant, Graph, Node, Op, ScalarOp, Value};
use rustc_hash::FxHashMap;

use self::narrower::Narrower;
use crate::intervals::{Interval, Intervals};
use crate::rewrite::{Uses, for_each_region};
use crate::{estimate, lanes};

/// The most elements of a constant that is gone through for its interval.
const MOST_SCANNED: usize = 1 << 16;
/// The fewest points of a compute whose vectors matter.
const LEAST_POINTS: f64 = 64.0;
/// The types that a tensor may be stored as, narrowest first.
const STORED_TYPES: [DType; 4] = [DType::U8, DType::I8, DType::U16, DType::I16];

pub fn run(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, kept| {
        let mut region = Region::new(nodes, kept);
        for node in nodes {
            if let Op::Compute(compute) = &mut node.op
                && is_plain(compute)
            {
                region.narrow(graph, compute);
            }
        }
    });
}

/// Whether it is no update and no contraction, whose operands other passes have chosen the forms of.
fn is_plain(compute: &Compute) -> bool {
    let is_special = |(_, op): (_, &ScalarOp)| match op {
        ScalarOp::Fold(fold) => fold.kind.is_dot(),
        op => matches!(op, ScalarOp::Word(_)),
    };
    !compute.is_update() && !compute.attends() && !compute.ops().any(is_special)
}

struct Region {
    uses: Uses,
    /// How many [plain](is_plain) computes read each tensor.
    plain_readers: FxHashMap<Value, usize>,
    intervals: FxHashMap<Value, Interval>,
    /// The type that each narrowed tensor had.
    former_types: FxHashMap<Value, DType>,
}

impl Region {
    fn new(nodes: &[Node], kept: &[Value]) -> Self {
        let mut plain_readers = FxHashMap::default();
        let plain = nodes.iter().filter_map(Node::compute).filter(|compute| is_plain(compute));
        plain.flat_map(Compute::inputs).for_each(|tensor| *plain_readers.entry(tensor).or_default() += 1);
        Self {
            uses: Uses::new(nodes, kept),
            plain_readers,
            intervals: FxHashMap::default(),
            former_types: FxHashMap::default(),
        }
    }

    fn narrow(&mut self, graph: &mut Graph, compute: &mut Compute) {
        if compute.inputs().any(|tensor| self.former_types.contains_key(&tensor)) {
            *compute = self.with_widened_reads(graph, compute);
        }
        if !compute.scalars.values().any(|(_, dtype)| dtype.is_integer())
            || estimate::size(&compute.volume(compute.axes.iter().copied())) < LEAST_POINTS
        {
            return;
        }
        let intervals = Intervals::new(compute, |tensor| self.interval(graph, tensor));
        for store in compute.stores.iter().filter(|store| compute.dtype(store.value).is_integer()) {
            let stored = intervals.of(store.value);
            self.intervals.entry(store.target).and_modify(|all| *all = all.hull(stored)).or_insert(stored);
        }
        let stored_type = |tensor: Value| self.stored_type(graph, tensor);
        let narrowed = (1..lanes::likely_bytes(compute).min(lanes::HALF + 1)).find_map(|bytes| {
            let fits = |tensor| !stored_type(tensor).is_float() && stored_type(tensor).bytes() <= bytes;
            let narrow = || Narrower::new(compute, &intervals, bytes).finish(stored_type);
            compute.outputs().all(fits).then(narrow)?.filter(|narrow| lanes::likely_bytes(narrow) <= bytes)
        });
        let Some(new) = narrowed.or_else(|| divide::without_signs(compute, &intervals)) else { return };
        for store in &new.stores {
            let former = std::mem::replace(&mut graph.values[store.target].dtype, new.dtype(store.value));
            self.former_types.extend((former != new.dtype(store.value)).then_some((store.target, former)));
        }
        *compute = new;
    }

    fn with_widened_reads(&self, graph: &Graph, compute: &Compute) -> Compute {
        compute.rewrite(&mut |writer, tensor, index| {
            let former = *self.former_types.get(&tensor)?;
            let narrow = writer.read(graph, tensor, index.to_vec());
            Some(writer.push(ScalarOp::Cast(narrow), former))
        })
    }

    fn interval(&self, graph: &Graph, tensor: Value) -> Option<Interval> {
        match &graph.values[tensor].constant {
            Some(Constant::Data(data)) if data.len() <= MOST_SCANNED && data.dtype != DType::U64 => {
                Interval::around(data.ints().map(i128::from))
            }
            _ => self.intervals.get(&tensor).copied(),
        }
    }

    /// The narrowest type that `tensor` can be stored as. One of 64 bits is most likely made of indices, and stays.
    fn stored_type(&self, graph: &Graph, tensor: Value) -> DType {
        let own = graph.values[tensor].dtype;
        let is_private = self.plain_readers.get(&tensor) == Some(&self.uses.readers(tensor));
        let interval = self.intervals.get(&tensor).filter(|_| is_private && own.bytes() <= lanes::WORD);
        let fits =
            |dtype: &DType| dtype.bytes() < own.bytes() && interval.is_some_and(|all| all.fits(*dtype));
        STORED_TYPES.into_iter().find(fits).unwrap_or(own)
    }
}
