//! Reads the stages of a group: the symbols that it defines, the rows that it keeps, and each member's nest.

use olc_ir::graph::Value;
use olc_ir::plan::{Group, Kernel, Nest, Role, Stage, Strip};
use olc_ir::{Axis, Expr, Sym};

use crate::verify::Property::Coverage;
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::nest::Share;

pub struct Stages<'a> {
    pub keeps: Vec<Keep<'a>>,
    pub members: Vec<Staged<'a>>,
}

pub struct Keep<'a> {
    pub tensor: Value,
    pub rows: i64,
    pub nest: &'a Nest,
}

/// A member's nest, with the loops over strips that it lies in, outermost first.
pub struct Staged<'a> {
    pub nest: &'a Nest,
    pub loops: Vec<StripLoop>,
}

#[derive(Clone, PartialEq)]
pub struct StripLoop {
    /// That of the grid.
    pub axis: usize,
    pub size: i64,
    /// The present strip's number, and how many there are.
    pub number: Axis,
    pub count: Expr,
    pub share: Share,
}

impl<'a> Stages<'a> {
    pub fn read(judge: &mut Judge, kernel: &'a Kernel, group: &Group) -> Verdict<Self> {
        let mut stages = Self { keeps: Vec::new(), members: Vec::new() };
        let mut rest = define_all(judge, &kernel.stages)?;
        while let [Stage::Nest(nest), later @ ..] = rest
            && let Role::Keep { tensor, rows } = nest.origin.role
        {
            ensure!(stages.kept(tensor).is_none(), Coverage, "it moves the rows of {tensor} twice");
            stages.keeps.push(Keep { tensor, rows, nest });
            rest = later;
        }
        stages.add(judge, group, rest, &[])?;
        let roles = stages.members.iter().map(|staged| staged.nest.origin.role);
        let follow = roles.eq(group.members.iter().map(|member| Role::Compute(member.node)));
        ensure!(follow, Coverage, "its stages are not its members");
        Ok(stages)
    }

    fn add(&mut self, judge: &mut Judge, group: &Group, stages: &'a [Stage], loops: &[StripLoop]) -> Verdict {
        for stage in stages {
            match stage {
                Stage::Nest(nest) => self.members.push(Staged { nest, loops: loops.to_vec() }),
                Stage::Repeat { sym, count, stages } => {
                    let is_new =
                        |strip: &&Strip| strip.size > 0 && loops.iter().all(|outer| outer.axis != strip.axis);
                    let Some(strip) = group.strips.iter().find(|strip| strip.sym == *sym).filter(is_new)
                    else {
                        reject!(Coverage, "it has a loop that is over no strips")
                    };
                    let count = judge.size(count);
                    let number = judge.points.add_axis(count.clone());
                    bind(judge, *sym, number)?;
                    let members = define_all(judge, stages)?;
                    let share = Share { start: judge.size(&strip.start), extent: judge.size(&strip.extent) };
                    let each = StripLoop { axis: strip.axis, size: strip.size, number, count, share };
                    self.add(judge, group, members, &[loops, &[each]].concat())?;
                }
                _ => reject!(Coverage, "it has a stage that is no member"),
            }
        }
        Ok(())
    }

    pub fn kept(&self, tensor: Value) -> Option<&Keep<'a>> {
        self.keeps.iter().find(|keep| keep.tensor == tensor)
    }
}

/// Takes in the symbols that `stages` start by defining, and returns the other stages.
///
/// Each becomes an axis of which only its range is known, so that the claims about a nest stay short.
fn define_all<'s>(judge: &mut Judge, mut stages: &'s [Stage]) -> Verdict<&'s [Stage]> {
    while let [Stage::Let { sym, value }, later @ ..] = stages {
        let value = judge.points.reveal(&judge.size(value));
        judge.at_most(Coverage, "a bound of a tile", &sym.range.least().into(), &value)?;
        let axis = match sym.range.most() {
            Some(most) => {
                judge.at_most(Coverage, "a bound of a tile", &value, &most.into())?;
                judge.points.add_axis((most + 1).into())
            }
            None => judge.points.add_unbounded_axis(),
        };
        bind(judge, *sym, axis)?;
        judge.points.hide(axis, value);
        stages = later;
    }
    Ok(stages)
}

fn bind(judge: &mut Judge, sym: Sym, axis: Axis) -> Verdict {
    ensure!(judge.points.axis_of(sym).is_none(), Coverage, "it defines a symbol twice");
    judge.points.bind(sym, axis);
    Ok(())
}
