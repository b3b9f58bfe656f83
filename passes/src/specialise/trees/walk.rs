//! Finds a leaf by stepping down from the root a fixed number of times, with no branch.
//!
//! A node's two children lie side by side, and a leaf is its own low child. A step reads the node
//! and one key, so vectors need gathers, but its lanes may be rows or trees.

use olc_ir::graph::forest::Link;
use olc_ir::graph::{Builder, Term, Value};
use olc_ir::{DType, Expr};

use super::keys::{Probe, Row, table};
use super::leaves::Payload;
use super::splits::Splits;

/// A leaf, or one probe of a branch. A probe that fails leads to the next.
#[derive(Clone, Copy)]
struct Node {
    link: Link,
    probe: usize,
}

impl Node {
    fn first_of(link: Link) -> Self {
        Self { link, probe: 0 }
    }
}

/// The nodes of a whole forest.
#[derive(Clone, Copy)]
pub struct Nodes {
    /// `[node, field]`: the threshold, the low child, the column unless it is packed, and any mask.
    records: Value,
    /// How many bits the column takes below the low child, where one field holds both.
    column_bits: Option<u32>,
    masked: bool,
    /// What each node gives, if it is a leaf.
    payloads: Value,
}

impl Nodes {
    /// Node `n` is the root of `roots[n]`.
    pub fn new(builder: &mut Builder, splits: &Splits, roots: &[Link], payload: &Payload) -> Self {
        let mut nodes: Vec<Node> = roots.iter().copied().map(Node::first_of).collect();
        let mut children = vec![0; splits.capacity()];
        for &branch in splits.order.iter().rev() {
            let split = splits.split(branch);
            children[branch] = nodes.len();
            let lows = (1..split.probes.len())
                .map(|probe| Node { link: Link::Branch(branch), probe })
                .chain([Node::first_of(split.low)]);
            nodes.extend(lows.flat_map(|low| [low, Node::first_of(split.high)]));
        }
        let bits = |count: usize| count.next_power_of_two().ilog2();
        let column_bits = Some(bits(splits.columns.count())).filter(|own| own + bits(nodes.len()) < 32);
        let masked = splits.columns.are_masked();
        let records = nodes.iter().enumerate().flat_map(|(node, &Node { link, probe: position })| {
            let (probe, low) = match link {
                Link::Leaf(_) => (Probe::NEVER, node as i32),
                Link::Branch(branch) => {
                    (splits.split(branch).probes[position], (children[branch] + 2 * position) as i32)
                }
            };
            let link = column_bits.map_or(low, |bits| low << bits | probe.column);
            let column = column_bits.is_none().then_some(probe.column);
            [probe.threshold, link].into_iter().chain(column).chain(masked.then_some(probe.mask))
        });
        let fields = 2 + usize::from(column_bits.is_none()) + usize::from(masked);
        // No walk reaches the last record. It gives a last leaf a high child too, so the links alone bound each read.
        let count = nodes.len() + 1;
        let records = records.chain(std::iter::repeat_n(0, fields));
        let leaves = nodes.iter().map(|node| if let Link::Leaf(leaf) = node.link { leaf } else { 0 });
        Self {
            records: table(builder, &[count, fields], records),
            column_bits,
            masked,
            payloads: payload.table(builder, &[count], leaves.chain([0])),
        }
    }
}

/// Some trees of like depth.
pub struct Walk {
    nodes: Nodes,
    roots: Value,
    depth: usize,
}

impl Walk {
    /// `trees` are positions among the roots that `nodes` was made from.
    pub fn new(builder: &mut Builder, nodes: Nodes, trees: &[usize], depth: usize) -> Self {
        Self { nodes, roots: table(builder, &[trees.len()], trees.iter().map(|&tree| tree as i32)), depth }
    }

    /// The payload of the leaf that a row reaches.
    pub fn reach<'a>(&self, row: Row<'a, '_>, tree: &Expr) -> Term<'a> {
        let scope = row.scope;
        let nodes = self.nodes;
        let root = scope.read(self.roots, std::slice::from_ref(tree));
        let leaf = scope.iterate(&self.depth.into(), root, |node, _| {
            let field = |field: Expr| scope.read(nodes.records, &[node.as_index(), field]);
            let link = field(1.into());
            let (low, column) = match nodes.column_bits {
                Some(bits) => (link >> i64::from(bits), link & ((1i64 << bits) - 1)),
                None => (link, field(2.into())),
            };
            let mask = nodes.masked.then(|| field(&scope.shape(nodes.records)[1] - 1));
            low + row.holds(column, mask, field(0.into())).cast(DType::I32)
        });
        scope.read(nodes.payloads, &[leaf.as_index()])
    }
}
