//! That the tiles of a group write what outlasts it once, and read only what they have worked out or kept themselves.

mod member;
mod stages;
mod window;

use olc_ir::graph::{Compute, Node, Op};
use olc_ir::plan::{Group, Kernel};
use olc_ir::{Axis, Expr};

use self::member::Part;
use self::stages::Stages;
use self::window::Window;
use super::enter_grid;
use crate::verify::plan::claims::{Judge, Verdict, ensure};

/// The tile that the claims are about.
struct Tile {
    /// Its position on each axis of the grid.
    position: Vec<Axis>,
    /// If the group slides, 1 where the same task has just done the tile before, and else 0.
    slid: Option<Expr>,
}

impl Tile {
    /// Whether it slides along an axis of the grid, and if so [how](Self::slid).
    fn slid_along(&self, axis: usize) -> Option<&Expr> {
        self.slid.as_ref().filter(|_| axis + 1 == self.position.len())
    }
}

/// `nodes` are the members' and the concatenations between them.
pub fn check(judge: &mut Judge, kernel: &Kernel, group: &Group, nodes: &[Node]) -> Verdict {
    let is_formed =
        !kernel.grid.is_empty() && group.members.iter().all(|member| member.cuts.len() == kernel.grid.len());
    ensure!(is_formed, Coverage, "its grid does not fit its members");
    let computes: Vec<&Compute> = nodes.iter().filter_map(Node::compute).collect();
    for (member, compute) in group.members.iter().zip(&computes) {
        member::covers(judge, kernel, group, member, compute)?;
    }
    let position = enter_grid(judge, kernel)?;
    let slid = group.slides.map(|sym| {
        let slid = judge.points.add_axis(2.into());
        judge.points.bind(sym, slid);
        slid.into()
    });
    let tile = Tile { position, slid };
    let stages = Stages::read(judge, kernel, group)?;
    let mut parts = Vec::new();
    for ((member, compute), staged) in group.members.iter().zip(computes).zip(&stages.members) {
        parts.push(Part::new(judge, compute, member, staged, &tile)?);
    }
    parts.iter().try_for_each(|part| part.is_stage(judge, group))?;
    let windows = Window::all(group, nodes, &parts)?;
    for (number, window) in windows.iter().enumerate() {
        window.check(judge, group, &parts, &tile, &stages)?;
        windows[..number].iter().try_for_each(|other| window.is_apart(other, group, &parts, &stages))?;
    }
    let held = windows.iter().filter(|window| group.views.contains_key(&window.tensor));
    let held: usize = held.map(Window::tensors).sum();
    ensure!(held == group.views.len(), Order, "its scratch holds a tensor that it does not make");
    let is_joined =
        |node: &Node| !matches!(node.op, Op::Concat { output, .. } if !group.views.contains_key(&output));
    ensure!(nodes.iter().all(is_joined), Order, "a concatenation in it outlasts it");
    let is_held = |keep: &stages::Keep| {
        windows.iter().any(|window| window.tensor == keep.tensor && group.views.contains_key(&keep.tensor))
    };
    ensure!(stages.keeps.iter().all(is_held), Order, "it keeps rows of a tensor that it does not hold");
    Ok(())
}
