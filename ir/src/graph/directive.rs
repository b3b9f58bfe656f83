//! What the author of a graph has decided about the loops of some of its computes.
//!
//! No result depends on a directive. The passes carry each out, or else give a [`Refusal`].

use std::fmt;

use super::{Graph, Node, Source, Value};

/// A loop of a directive, by its position in [`Directive::loops`].
pub type LoopId = usize;

/// It is about the computes that make its results, and those of its source that lead up to them. What is `None` is left
/// to the passes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive {
    /// What messages call it.
    pub name: String,
    pub source: Source,
    /// What messages call its loops.
    pub loops: Vec<String>,
    /// Unless they are [inline](Placement::Inline), each is stored by a compute that no reader takes in.
    pub results: Vec<Labelled>,
    pub place: Option<Placement>,
    /// The loops of the group that it ends, outermost first. With nothing [within](Placement::Within) it, they only keep
    /// its own computes together, as far as they can.
    pub steps: Vec<Stride>,
    /// The steps over which that group keeps what it has worked out. It slides along one of them.
    pub slides: Vec<LoopId>,
    /// The only loops that are cut, beside the parallel ones.
    pub tile: Option<Vec<Split>>,
    pub vector: Option<Vectorise>,
    /// The loops that threads share.
    pub parallel: Option<Vec<LoopId>>,
    /// Loops that take each other's places, outermost first. The others stay where the order of memory has them.
    pub order: Option<Vec<LoopId>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labelled {
    pub tensor: Value,
    /// The one that runs along each dimension. For the target of an update, that of each of the update's axes.
    pub loops: Vec<LoopId>,
}

/// Where results are worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Whole, before anything reads them.
    Root,
    /// Again wherever they are read.
    Inline,
    /// For each of the [steps](Directive::steps) of the directive at this position.
    Within(usize),
}

/// A loop of a group, and the positions that it takes at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    pub along: LoopId,
    pub length: Length,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// One, unless the group's computes need more to move in step.
    Least,
    /// The cost model's, which tuning may change.
    Chosen,
    Exactly(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    pub along: LoopId,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectorise {
    Scalar,
    /// `width` counts the lanes of all the vectors that lie side by side.
    Along {
        along: LoopId,
        width: Option<u32>,
    },
}

/// A part of a directive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clause {
    Place,
    Tile,
    Vector,
    Parallel,
    Order,
}

/// Why a directive cannot be carried out.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The directive's.
    pub name: String,
    pub clause: Clause,
    /// Words that follow its name.
    pub why: String,
    pub help: Option<String>,
}

impl Directive {
    /// One that decides nothing.
    pub fn blank(name: String, source: Source, loops: Vec<String>, results: Vec<Labelled>) -> Self {
        Self {
            name,
            source,
            loops,
            results,
            place: None,
            steps: Vec::new(),
            slides: Vec::new(),
            tile: None,
            vector: None,
            parallel: None,
            order: None,
        }
    }

    pub fn is_inline(&self) -> bool {
        self.place == Some(Placement::Inline)
    }

    pub fn gives(&self, tensor: Value) -> bool {
        self.results.iter().any(|result| result.tensor == tensor)
    }

    pub fn tile_along(&self, along: LoopId) -> Option<u32> {
        self.tile.iter().flatten().find(|split| split.along == along).map(|split| split.size)
    }

    pub fn is_parallel_along(&self, along: LoopId) -> bool {
        self.parallel.as_ref().is_some_and(|parallel| parallel.contains(&along))
    }

    pub fn vector_loop(&self) -> Option<LoopId> {
        if let Some(Vectorise::Along { along, .. }) = self.vector { Some(along) } else { None }
    }

    /// `items` as its [order](Self::order) has them, given the loop of each.
    pub fn ordered<T: Copy>(&self, items: &[T], loop_of: impl Fn(T) -> Option<LoopId>) -> Vec<T> {
        let rank = |item: T| self.order.iter().flatten().position(|&along| Some(along) == loop_of(item));
        let mut named: Vec<T> = items.iter().copied().filter(|&item| rank(item).is_some()).collect();
        named.sort_by_key(|&item| rank(item));
        let mut named = named.into_iter();
        items.iter().map(|&item| rank(item).and_then(|_| named.next()).unwrap_or(item)).collect()
    }

    pub fn refuse(&self, clause: Clause, why: impl Into<String>) -> Refusal {
        Refusal { name: self.name.clone(), clause, why: why.into(), help: None }
    }

    /// Checks that it names only loops, tensors and directives that there are, and that no size is 0.
    pub(super) fn verify(&self, graph: &Graph) -> Result<(), String> {
        let splits = || self.tile.iter().flatten();
        let listed = self.results.iter().map(|result| &result.loops).chain([&self.slides]);
        let listed = listed.chain(&self.parallel).chain(&self.order).flatten().copied();
        let cut = self.steps.iter().map(|step| step.along).chain(splits().map(|split| split.along));
        let has_host = match self.place {
            Some(Placement::Within(host)) => graph.directives.get(host).is_some_and(|host| {
                !host.steps.is_empty() && matches!(host.place, None | Some(Placement::Root))
            }),
            _ => true,
        };
        let is_empty = splits().any(|split| split.size == 0)
            || self.steps.iter().any(|step| step.length == Length::Exactly(0))
            || matches!(self.vector, Some(Vectorise::Along { width: Some(0), .. }));
        let problem = if listed.chain(cut).chain(self.vector_loop()).any(|along| along >= self.loops.len()) {
            "names a loop that it lacks"
        } else if !self.results.iter().all(|result| graph.values.is_valid(result.tensor)) {
            "names a tensor that the graph lacks"
        } else if !has_host {
            "lies within one that ends no group"
        } else if is_empty {
            "has a size of 0"
        } else {
            return Ok(());
        };
        Err(format!("the directive \"{}\" {problem}", self.name))
    }
}

impl Refusal {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" {}", self.name, self.why)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl Graph {
    /// Whether a directive needs `tensor` to be stored by a compute of its own.
    pub fn keeps(&self, tensor: Value) -> bool {
        self.directives.iter().any(|directive| !directive.is_inline() && directive.gives(tensor))
    }

    /// Whether a directive may decide the loops of `node`, which must then do no other node's work.
    pub fn directs(&self, node: &Node) -> bool {
        let mut kept = self.directives.iter().filter(|directive| !directive.is_inline());
        kept.any(|directive| {
            node.sources.contains(&directive.source)
                || node.compute().is_some_and(|compute| compute.outputs().any(|made| directive.gives(made)))
        })
    }
}
