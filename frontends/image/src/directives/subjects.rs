//! Finds the tensors that a stage's schedule is about.

use olc_ir::graph::directive::{Directive, Labelled};
use olc_ir::graph::{Compute, Graph, Node, Value};
use olc_ir::{Atom, Expr};

use super::{LOOPS, id};
use crate::description::{PortImage, Stage};
use crate::pixels::Layout;
use crate::schedule::Axis;

/// An output that is all that a stage is needed for.
pub struct Given<'a> {
    pub tensor: Value,
    pub image: &'a PortImage,
}

/// A directive for the stage that decides nothing. `nodes` are those that are credited to it.
pub fn subject(graph: &Graph, stage: &Stage, nodes: &[&Node], given: Option<Given>) -> Directive {
    let computes = || nodes.iter().filter_map(|node| node.compute());
    let is_own = |tensor: &Value| computes().any(|compute| compute.outputs().any(|own| own == *tensor));
    let labelled =
        |tensor: Value, axes: &[Axis]| Labelled { tensor, loops: axes.iter().copied().map(id).collect() };
    let port = given.and_then(|Given { tensor, image }| Some(labelled(tensor, &port_axes(image)?)));
    let port =
        port.filter(|port| is_own(&port.tensor) && graph.values[port.tensor].shape.len() == port.loops.len());
    let mut tensors: Vec<Value> = match stage.image {
        Some(_) => stage.tensors.iter().copied().filter(is_own).collect(),
        None => {
            let counts =
                computes().filter(|compute| is_scatter(compute) && compute.axes.len() == stage.axes.len());
            counts.flat_map(Compute::outputs).collect()
        }
    };
    tensors.sort_unstable();
    tensors.dedup();
    let results = match port {
        Some(port) if stage.image.is_some() => vec![port],
        _ => tensors.into_iter().map(|tensor| labelled(tensor, &stage.axes)).collect(),
    };
    Directive { loops: LOOPS.map(|axis| axis.name().into()).into(), results, ..stage.subject.clone() }
}

/// What the dimensions of a port run along, if its stage's own loops can write it.
fn port_axes(image: &PortImage) -> Option<Vec<Axis>> {
    let own: &[Axis] = match image.format.layout {
        Layout::Interleaved if image.channels == 1 => &[Axis::Y, Axis::X],
        Layout::Interleaved => &[Axis::Y, Axis::X, Axis::Channel],
        Layout::Planar if image.channels != 1 => &[Axis::Channel, Axis::Y, Axis::X],
        _ => return None,
    };
    Some(image.frames.iter().map(|_| Axis::Frame).chain(own.iter().copied()).collect())
}

/// Whether data decides where it stores.
fn is_scatter(compute: &Compute) -> bool {
    let is_looked_up = |at: &Expr| at.any(&mut |atom| matches!(atom, Atom::Scalar(_)));
    compute.is_update() && compute.stores.iter().any(|store| store.index.iter().any(is_looked_up))
}
