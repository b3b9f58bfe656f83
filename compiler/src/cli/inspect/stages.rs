//! A pipeline's stages: the schedule that each asks for, and where and how the plan works it out.

use olc_image::{Pipeline, Schedule, Stage};
use olc_ir::graph::{self, Graph, Node, Source};
use olc_ir::plan::{Kernel, Nest, Plan, Role, Work};
use olc_ir::{Axis, Expr};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::cli::table::{Table, counted};
use crate::port::image_json;
use crate::{Compiled, Dim, ElementType};

/// One loop nest that does some of a stage's work.
#[derive(PartialEq, Serialize)]
struct Choice<'a> {
    /// A position in the list of kernels.
    kernel: usize,
    /// How many computes its kernel runs tile by tile, if it is a group.
    group: Option<usize>,
    /// The other stages that are worked out in the same nest.
    fused: Vec<&'a str>,
    /// A side for each axis that is cut.
    tile: Vec<Side>,
    /// Whether a tile keeps the rows that it shares with the one before.
    slides: bool,
    /// The elements in a vector, or 1.
    lanes: u8,
    lane_bits: Option<usize>,
    /// Whether threads share its kernel.
    parallel: bool,
    schedule: String,
}

#[derive(PartialEq, Serialize)]
struct Side {
    size: i64,
    /// The extent of the axis.
    of: String,
}

/// Finds the stages in a plan.
struct Finder<'a> {
    pipeline: &'a Pipeline,
    plan: &'a Plan,
    /// By their ids.
    nodes: Vec<&'a Node>,
}

fn overlaps(stage: &Stage, sources: &[Source]) -> bool {
    sources.iter().any(|source| stage.sources.contains(source))
}

impl<'a> Finder<'a> {
    fn new(pipeline: &'a Pipeline, compiled: &'a Compiled) -> Self {
        let plan = &*compiled.lowered.planned.plan;
        let mut nodes = Vec::new();
        graph::walk(&plan.graph.nodes, &mut |node| nodes.push(node));
        Self { pipeline, plan, nodes }
    }

    /// The positions of the kernels that do any of a stage's work.
    fn kernels(&self, stage: &Stage) -> Vec<usize> {
        let kernels = self.plan.kernels().into_iter().enumerate();
        kernels.filter(|(_, kernel)| overlaps(stage, &kernel.sources)).map(|(position, _)| position).collect()
    }

    /// Nests that are alike, as those of a colour's three planes often are, count once.
    fn choices(&self, stage: &Stage) -> Vec<Choice<'a>> {
        let mut choices = Vec::new();
        for (position, kernel) in self.plan.kernels().into_iter().enumerate() {
            for choice in kernel.nests().filter_map(|nest| self.choice(stage, position, kernel, nest)) {
                if !choices.contains(&choice) {
                    choices.push(choice);
                }
            }
        }
        choices
    }

    fn choice(&self, stage: &Stage, position: usize, kernel: &Kernel, nest: &Nest) -> Option<Choice<'a>> {
        let Role::Compute(id) = nest.origin.role else { return None };
        let node = self.nodes[id.as_u32() as usize];
        if !overlaps(stage, &node.sources) {
            return None;
        }
        let group = if let Work::Group(group) = &kernel.work { Some(group) } else { None };
        let member = group.and_then(|group| group.members.iter().find(|member| member.node == id));
        let tile = match member.zip(node.compute()) {
            Some((member, compute)) => member
                .cuts
                .iter()
                .filter_map(|cut| self.side(cut.band.span, &compute.shape(), cut.axis))
                .collect(),
            None => self.blocks(nest),
        };
        let others = self.pipeline.stages.iter().filter(|other| other.name != stage.name);
        Some(Choice {
            kernel: position,
            group: group.map(|group| group.members.len()),
            fused: others.filter(|other| overlaps(other, &node.sources)).map(|other| &*other.name).collect(),
            tile,
            slides: kernel.slides().is_some(),
            lanes: nest.schedule.vector.map_or(1, |vector| vector.lanes),
            lane_bits: nest.schedule.vector.map(|_| 8 * usize::from(nest.lane_bytes)),
            parallel: kernel.parallel,
            schedule: nest.schedule.to_string(),
        })
    }

    /// The tile of a nest that is in no group, which is its block.
    fn blocks(&self, nest: &Nest) -> Vec<Side> {
        let schedule = &nest.schedule;
        let positions = |axis: Axis| {
            let across = schedule.vector.filter(|vector| vector.axis == axis).map(|vector| vector.width());
            across.or(schedule.jam.filter(|jam| jam.axis == axis).map(|jam| jam.count.into())).unwrap_or(1)
        };
        let size = |axis: Axis, tiles: u32| i64::from(tiles) * positions(axis);
        let sides = schedule.blocks.iter();
        sides
            .filter_map(|block| self.side(size(block.axis, block.tiles), &nest.body.shape(), block.axis))
            .collect()
    }

    /// There is none if one tile has the whole axis.
    fn side(&self, size: i64, shape: &[Expr], axis: Axis) -> Option<Side> {
        let extent = shape.get(axis.as_u32() as usize)?;
        extent
            .as_const()
            .is_none_or(|extent| size < extent)
            .then(|| Side { size, of: self.plan.describe(extent) })
    }
}

/// Each key of a schedule, with its value as the file writes it.
fn asked(pipeline: &Pipeline, schedule: &Schedule) -> Map<String, Value> {
    let Schedule { tile, vectorize, parallel, reorder, compute_at, store_at, .. } = schedule;
    let axes = [("tile", tile), ("vectorize", vectorize), ("parallel", parallel), ("reorder", reorder)];
    let axes = axes.map(|(key, value)| (key, value.as_ref().map(|value| value.span)));
    let levels = [("compute_at", compute_at), ("store_at", store_at)];
    let levels = levels.map(|(key, value)| (key, value.as_ref().map(|value| value.span)));
    let entry = |(key, span): (&str, Option<olc_image::Span>)| {
        let text = pipeline.file.text.get(span?.start..span?.end)?;
        Some((key.into(), text.split_whitespace().collect::<Vec<_>>().join(" ").into()))
    };
    axes.into_iter().chain(levels).filter_map(entry).collect()
}

/// As in `uint8 rgb, 224 by 224`. `graph` is the one that was imported.
fn result(stage: &Stage, graph: &Graph) -> String {
    match &stage.image {
        Some(image) => {
            let [width, height] = [&image.width, &image.height].map(|size| Dim::of(graph, size));
            format!("{} {}, {width} by {height}", ElementType(image.dtype.into()), image.format.name())
        }
        None => {
            let info = &graph.values[stage.tensors[0]];
            format!("{}{}", ElementType(info.dtype.into()), graph.describe_shape(&info.shape))
        }
    }
}

pub fn json(pipeline: &Pipeline, graph: &Graph, compiled: &Compiled) -> Value {
    let finder = Finder::new(pipeline, compiled);
    let entry = |stage: &Stage| {
        json!({
            "name": stage.name,
            "operation": stage.operation,
            "reads": stage.reads,
            "result": result(stage, graph),
            "image": stage.image.as_ref().map(|image| image_json(graph, image)),
            "asked": stage.schedule.as_ref().map(|schedule| asked(pipeline, schedule)),
            "kernels": finder.kernels(stage),
            "chosen": finder.choices(stage),
        })
    };
    pipeline.stages.iter().map(entry).collect()
}

pub fn text(pipeline: &Pipeline, graph: &Graph, compiled: &Compiled) -> String {
    let finder = Finder::new(pipeline, compiled);
    let mut table = Table::new(&["stage", "operation", "reads", "in kernels", "result"]);
    for stage in &pipeline.stages {
        let kernels = finder.kernels(stage);
        let kernels = match kernels[..] {
            [] => "-".into(),
            [first, _, .., last] if last - first + 1 == kernels.len() => format!("{first} to {last}"),
            _ => kernels.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
        };
        table.row([
            stage.name.clone(),
            stage.operation.into(),
            stage.reads.join(", "),
            kernels,
            result(stage, graph),
        ]);
    }
    format!("{}:\n{}", counted(pipeline.stages.len(), "stage"), table.to_string().trim_end())
}
