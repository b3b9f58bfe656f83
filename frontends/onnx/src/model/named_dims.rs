//! Decides which of the dimensions that a file names alike are one size.
//!
//! A name is only a hint. The model is imported with a symbol for each axis, and again with the [ties](Tie)
//! that its operators then made, each at the start of the branch that made it. Sizes that never meet stay apart.

use olc_ir::graph::{Builder, Constant, Graph, MadeTie, Op, Tie, walk};
use olc_ir::{SizeRange, Sym};
use rustc_hash::FxHashMap;
use std::num::NonZeroU16;

use crate::Result;
use crate::proto::GraphProto;

/// How often a model is imported in search of ties. Those that the last import finds hold from where it finds them.
const MAX_IMPORTS: usize = 4;

/// The most operations of a graph that is also compiled in a [general](Graph::general) form, which doubles the work.
const MAX_GENERAL_OPERATIONS: usize = 1000;

/// Which sizes of one name are tied.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Policy {
    /// Those that an operator brings together, even if it could broadcast one.
    #[default]
    Meeting,
    /// Those that an operator needs to be equal.
    Needed,
    All,
}

/// One import of a branch, which a function or a loop may repeat.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Visit {
    graph: *const GraphProto,
    number: usize,
}

/// What the imports of a model have learnt so far.
#[derive(Default)]
pub(crate) struct NamedDims {
    policy: Policy,
    /// The symbol that stands for another in the whole graph.
    replacements: FxHashMap<Sym, Sym>,
    /// The ties that hold in branches.
    local: FxHashMap<Visit, Vec<Tie>>,
    /// Whether a tie has been made that no operator needed.
    assumes: bool,
    current: Import,
}

/// The state of the import that is under way.
#[derive(Default)]
struct Import {
    /// The first symbol with each name.
    firsts: FxHashMap<String, Sym>,
    /// The symbols that messages tell from others of the same name by their inputs' names.
    qualified: Vec<Qualified>,
    repeats_names: bool,
    has_learnt: bool,
    visits: FxHashMap<*const GraphProto, usize>,
    /// Outermost first.
    open: Vec<OpenBranch>,
}

struct Qualified {
    sym: Sym,
    plain_name: String,
}

/// A branch that is being imported.
#[derive(Clone, Copy)]
struct OpenBranch {
    visit: Visit,
    /// The depth of its region.
    depth: usize,
}

/// As in `axis 1 of input "mask"`.
fn describe(graph: &Graph, sym: Sym) -> String {
    let place = graph.inputs.iter().find_map(|port| {
        let axis = port.shape.iter().position(|size| size.as_sym() == Some(sym))?;
        Some(format!("axis {axis} of input \"{}\"", port.name))
    });
    place.unwrap_or_else(|| graph.describe(&sym.into()))
}

impl NamedDims {
    fn with(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// The symbol for an axis of `input` that is called `name`.
    pub fn symbol(
        &mut self,
        b: &mut Builder,
        input: &str,
        name: &str,
        range: SizeRange,
        guess: Option<NonZeroU16>,
    ) -> Sym {
        // It is added even if another stands for it, so that each axis has one number in all imports.
        let own = Sym { guess, ..b.graph.add_size(name, range) };
        let first = *self.current.firsts.entry(name.into()).or_insert(own);
        self.current.repeats_names |= own != first;
        let kept = if self.policy == Policy::All { first } else { self.representative(own) };
        if kept == own && own != first {
            b.hint_equal(first, own);
            b.graph.symbols[own.id as usize] = format!("{input}.{name}");
            self.current.qualified.push(Qualified { sym: own, plain_name: name.into() });
        }
        if self.policy == Policy::Needed {
            b.tie_strictly();
        }
        kept
    }

    fn representative(&self, mut sym: Sym) -> Sym {
        while let Some(&kept) = self.replacements.get(&sym) {
            sym = kept;
        }
        sym
    }

    /// Starts a branch, with the ties that it made in earlier imports.
    pub fn enter(&mut self, b: &mut Builder, graph: &GraphProto) {
        self.learn(b);
        let visits = self.current.visits.entry(graph).or_default();
        let visit = Visit { graph, number: *visits };
        *visits += 1;
        for &tie in self.local.get(&visit).into_iter().flatten() {
            let [kept, replaced] = [tie.kept, tie.replaced].map(|sym| self.representative(sym));
            let [first, second] = [kept, replaced].map(|sym| describe(&b.graph, sym));
            let message = format!("needs {first} and {second} to have one size in the branch that it takes");
            b.tie(Tie { kept, replaced, ..tie }, &message);
        }
        b.take_ties();
        self.current.open.push(OpenBranch { visit, depth: b.depth() });
    }

    /// Ends the innermost branch, or else the whole graph.
    pub fn leave(&mut self, b: &mut Builder) {
        self.learn(b);
        self.current.open.pop();
    }

    /// Credits the latest ties to the innermost branch. Those of a loop are made before it, or the sizes that
    /// it carries would seem to change. They are not needed there, since its body may never run.
    fn learn(&mut self, b: &mut Builder) {
        let branch = self.current.open.last().copied();
        for MadeTie { tie, depth } in b.take_ties() {
            let needed = tie.needed && depth == branch.map_or(1, |branch| branch.depth);
            let [first, second] = [tie.kept, tie.replaced].map(|sym| self.representative(sym));
            if first == second || (self.policy == Policy::Needed && !needed) {
                continue;
            }
            self.assumes |= !needed;
            self.current.has_learnt = true;
            match branch {
                Some(branch) => self.local.entry(branch.visit).or_default().push(Tie { needed, ..tie }),
                None => _ = self.replacements.insert(first.max(second), first.min(second)),
            }
        }
    }

    /// Imports until no new tie is found.
    fn settle(
        &mut self,
        import: &mut impl FnMut(&mut Self, Builder) -> Result<Graph>,
        blank: &Graph,
    ) -> Result<Graph> {
        let mut imports = 0;
        loop {
            let mut builder = Builder::default();
            builder.graph = blank.clone();
            self.current = Import::default();
            let mut graph = import(self, builder)?;
            for Qualified { sym, plain_name } in self.current.qualified.drain(..) {
                graph.symbols[sym.id as usize] = plain_name;
            }
            imports += 1;
            if !self.current.has_learnt || imports == MAX_IMPORTS {
                return Ok(graph);
            }
        }
    }

    /// Whether `other` has every tie that this has, as far as that is plain to see.
    fn is_within(&self, other: &Self) -> bool {
        self.local.values().flatten().all(|tie| tie.needed)
            && self.replacements.iter().all(|(&a, &b)| other.representative(a) == other.representative(b))
    }
}

/// The graph that `import` builds with the right ties. If names are `trusted`, each is one size.
pub(crate) fn resolve(
    trusted: bool,
    mut import: impl FnMut(&mut NamedDims, Builder) -> Result<Graph>,
) -> Result<Graph> {
    let blank = Graph::default();
    let mut meeting = NamedDims::with(if trusted { Policy::All } else { Policy::Meeting });
    let mut needed = NamedDims::with(Policy::Needed);
    let mut graph = match meeting.settle(&mut import, &blank) {
        Err(_) if !trusted && meeting.current.repeats_names => {
            let graph = needed.settle(&mut import, &blank);
            return graph.or_else(|_| NamedDims::with(Policy::All).settle(&mut import, &blank));
        }
        graph => graph?,
    };
    if meeting.assumes && operations(&graph) <= MAX_GENERAL_OPERATIONS {
        let blank = Graph { failures: graph.failures.clone(), ..blank };
        let general = needed.settle(&mut import, &blank).ok().filter(|_| !meeting.is_within(&needed));
        // With fewer ties, a sequence may come out in other parts.
        let names = |graph: &Graph| Vec::from_iter(graph.outputs.iter().map(|port| port.name.clone()));
        let general = general.filter(|general| names(general) == names(&graph));
        graph.general = general.map(|general| Box::new(sharing_constants(general, &graph)));
    }
    Ok(graph)
}

fn operations(graph: &Graph) -> usize {
    let mut count = 0;
    walk(&graph.nodes, &mut |node| count += usize::from(!matches!(node.op, Op::Assert { .. })));
    count
}

/// `graph`, with the very bytes of `other` for each constant that both have, so that they are stored once.
fn sharing_constants(mut graph: Graph, other: &Graph) -> Graph {
    /// How many bytes from its start a constant is looked up by.
    const PREFIX: usize = 256;
    let key = |bytes: &bytes::Bytes| (bytes.len(), bytes.slice(..bytes.len().min(PREFIX)));
    let mut known: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for info in other.values.values() {
        if let Some(Constant::Data(tensor)) = &info.constant {
            known.entry(key(&tensor.bytes)).or_default().push(&tensor.bytes);
        }
    }
    for info in graph.values.values_mut() {
        if let Some(Constant::Data(tensor)) = &mut info.constant
            && let Some(alike) = known.get(&key(&tensor.bytes))
            && alike.iter().all(|bytes| bytes.as_ptr() != tensor.bytes.as_ptr())
            && let Some(&equal) = alike.iter().find(|bytes| ***bytes == tensor.bytes)
        {
            tensor.bytes = equal.clone();
        }
    }
    graph
}
