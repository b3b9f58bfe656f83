//! Imports the nodes that read variants: once on each path of a fork, until the paths agree again.
//!
//! Neighbouring nodes share one fork, so that they can still fuse. A node that needs another fork closes
//! the open one first, so forks never lie in each other. Nodes that read nothing from it are imported once.

use olc_ir::graph::Builder;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Frame;
use crate::file::order;
use crate::proto::NodeProto;
use crate::values::flow::{self, Fork, Grain, MAX_PATHS, Path};
use crate::{Item, Result};

type Names<'m> = FxHashMap<&'m str, Item>;

/// The nodes that have been imported on the paths of an open fork.
struct Stretch<'m> {
    fork: Fork,
    /// By each path's id, what has been made or entered there.
    names: Vec<Names<'m>>,
    /// The outputs of the nodes, in order.
    made: Vec<&'m str>,
    /// Those that are still to be read, and on which the paths do not agree.
    differing: FxHashSet<&'m str>,
}

impl<'m> Stretch<'m> {
    fn open(b: &mut Builder, frame: &mut Frame<'m>, node: &NodeProto, reads: &[&'m str]) -> Result<Self> {
        let selectors = |frame: &Frame| flow::selectors(reads.iter().filter_map(|name| frame.get(name)));
        if !Fork::has_room(&selectors(frame)) {
            b.add_source(order::node_name(node), &node.op_type);
            for &name in reads {
                if let Some(item) = frame.get(name) {
                    frame.define(name, item.by_rank(b)?);
                }
            }
        }
        let fork = Fork::open(b, &selectors(frame))?;
        Ok(Self {
            fork,
            names: vec![Names::default(); MAX_PATHS],
            made: Vec::new(),
            differing: FxHashSet::default(),
        })
    }

    /// What a name stands for on each path that has it.
    fn items(&self, name: &'m str) -> impl Iterator<Item = &Item> {
        self.fork.paths().iter().filter_map(move |path| self.names[path.id].get(name))
    }

    /// Whether each path decides all variants of what `name` stands for.
    fn decides(&self, frame: &Frame, name: &'m str) -> bool {
        let is_open = |item: &Item| match item {
            Item::Variants(variants) => self.fork.paths()[0].case(&variants.selector).is_none(),
            _ => false,
        };
        !self.items(name).chain(frame.get(name)).any(is_open)
    }

    fn import(
        &mut self,
        b: &mut Builder,
        frame: &Frame<'m>,
        node: &'m NodeProto,
        reads: &[&'m str],
    ) -> Result<()> {
        let on_path = |b: &mut Builder, path: &Path| {
            let names = &mut self.names[path.id];
            let mut inner = frame.beside();
            for &name in reads {
                let Some(item) = names.get(name).or_else(|| frame.get(name)) else { continue };
                let is_outer_variant = matches!(item, Item::Variants(_));
                let item = path.enter(b, item.clone())?;
                if is_outer_variant {
                    names.insert(name, item.clone());
                }
                inner.define(name, item);
            }
            for (name, item) in node.output.iter().zip(inner.node(b, node)?) {
                names.insert(name, path.enter(b, item)?);
            }
            Ok(())
        };
        self.fork.each(b, on_path).map(drop)
    }

    /// Notes an output that later nodes read.
    fn keep(&mut self, b: &mut Builder, name: &'m str) -> Result<()> {
        let items: Vec<&Item> = self.fork.paths().iter().map(|path| &self.names[path.id][name]).collect();
        self.made.push(name);
        if self.fork.differs(b, &items)? {
            self.differing.insert(name);
        }
        Ok(())
    }

    /// Closes the fork, and defines the outputs that are still `wanted`.
    fn close(mut self, b: &mut Builder, frame: &mut Frame<'m>, wanted: impl Fn(&str) -> bool) -> Result<()> {
        self.made.retain(|name| wanted(name));
        let row = |path: &Path| self.made.iter().map(|name| self.names[path.id][name].clone()).collect();
        let rows = self.fork.paths().iter().map(row).collect();
        let items = self.fork.close(b, rows, Grain::Elements)?;
        self.made.into_iter().zip(items).for_each(|(name, item)| frame.define(name, item));
        Ok(())
    }
}

/// Imports the last `nodes` of a graph that has these `outputs`, where some names stand for variants.
pub(super) fn import<'m>(
    b: &mut Builder,
    frame: &mut Frame<'m>,
    nodes: &[&'m NodeProto],
    outputs: &[&'m str],
) -> Result<()> {
    let reads: Vec<Vec<&str>> = nodes.iter().map(|node| order::reads(node)).collect();
    let readers = reads.iter().map(Vec::as_slice).chain([outputs]).enumerate();
    let last_read: FxHashMap<&str, usize> =
        readers.flat_map(|(position, names)| names.iter().map(move |&name| (name, position))).collect();
    let is_read_from =
        |name: &str, position: usize| last_read.get(name).is_some_and(|&last| last >= position);

    let mut open: Option<Stretch> = None;
    for (position, (&node, reads)) in nodes.iter().zip(&reads).enumerate() {
        let mut step = || -> Result<()> {
            if let Some(stretch) =
                open.take_if(|stretch| !reads.iter().all(|name| stretch.decides(frame, name)))
            {
                stretch.close(b, frame, |name| is_read_from(name, position))?;
            }
            let is_on_paths = |name: &&'m str| {
                matches!(frame.get(name), Some(Item::Variants(_)))
                    || open.as_ref().is_some_and(|stretch| stretch.items(name).next().is_some())
            };
            if !reads.iter().any(is_on_paths) {
                return frame.import(b, node);
            }
            let mut stretch = open.take().map_or_else(|| Stretch::open(b, frame, node, reads), Ok)?;
            stretch.import(b, frame, node, reads)?;
            let is_wanted = |name: &str| is_read_from(name, position + 1);
            for name in reads.iter().filter(|name| !is_wanted(name)) {
                stretch.differing.remove(name);
            }
            node.output.iter().filter(|name| is_wanted(name)).try_for_each(|name| stretch.keep(b, name))?;
            if stretch.differing.is_empty() || stretch.fork.paths().len() == 1 {
                return stretch.close(b, frame, is_wanted);
            }
            open = Some(stretch);
            Ok(())
        };
        step().map_err(|error| error.about(order::describe(node)))?;
    }
    open.map_or(Ok(()), |stretch| stretch.close(b, frame, |name| is_read_from(name, nodes.len())))
}
