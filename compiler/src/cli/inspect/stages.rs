//! A pipeline's stages: the schedule that each asks for, and where and how the plan works it out.

use olc_image::{Pipeline, Schedule, Stage};
use olc_ir::graph::Graph;
use serde_json::{Map, Value, json};

use crate::cli::table::{Table, counted};
use crate::port::image_json;
use crate::{Compiled, Dim, ElementType};

/// The positions of the kernels that do any of a stage's work.
fn kernels(compiled: &Compiled, stage: &Stage) -> Vec<usize> {
    let all = compiled.lowered.planned.plan.kernels().into_iter().enumerate();
    let own = all.filter(|(_, kernel)| kernel.sources.iter().any(|source| stage.sources.contains(source)));
    own.map(|(position, _)| position).collect()
}

/// For each stage, the keys of the schedule that the plan gives it, with their values as a file would write them.
fn chosen(pipeline: &Pipeline, compiled: &Compiled) -> Vec<Vec<(&'static str, String)>> {
    Pipeline::schedule_keys(&compiled.lowered.planned.directives(&pipeline.subjects()))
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
    let entry = |(stage, keys): (&Stage, Vec<(&str, String)>)| {
        json!({
            "name": stage.name,
            "operation": stage.operation,
            "reads": stage.reads,
            "result": result(stage, graph),
            "image": stage.image.as_ref().map(|image| image_json(graph, image)),
            "asked": stage.schedule.as_ref().map(|schedule| asked(pipeline, schedule)),
            "kernels": kernels(compiled, stage),
            "chosen": Value::from_iter(keys),
        })
    };
    pipeline.stages.iter().zip(chosen(pipeline, compiled)).map(entry).collect()
}

pub fn text(pipeline: &Pipeline, graph: &Graph, compiled: &Compiled) -> String {
    let mut table = Table::new(&["stage", "operation", "reads", "in kernels", "result", "schedule"]);
    for (stage, keys) in pipeline.stages.iter().zip(chosen(pipeline, compiled)) {
        let keys: Vec<String> = keys.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        let kernels = kernels(compiled, stage);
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
            keys.join(", "),
        ]);
    }
    format!("{}:\n{}", counted(pipeline.stages.len(), "stage"), table.to_string().trim_end())
}
