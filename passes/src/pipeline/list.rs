//! Every pass, in the order in which they run. A test checks that order against the rules that they state.

use std::sync::Arc;

use olc_ir::graph::Graph;
use olc_ir::kernel::Program;
use olc_ir::plan::Plan;

use super::context::Context;
use super::pass::{Action, Pass};
use crate::plan::layout::LaidOut;
use crate::plan::{gather, layout, lower, memory, order, outputs, pack, prefetch, schedule};
use crate::simplify::{
    algebra, attention, dead_channels, dead_code, epilogues, fold_constants, fold_scales, inline,
    inline_directed, join_directed, loop_state, share, siblings, softmax, tie_tables, unmerge,
};
use crate::specialise::{
    bfloat, crossed, integer, narrow, narrow_weights, packed_weights, partial_sums, requantise, row_blocks,
    sorts, split_sums, store_wide, trees, widen, winograd,
};
use crate::{Error, Knob, ceilings, generate, legalise, verify};

const INLINING: &[&str] = &["inline-views", "inline-maps"];

const DEAD_CODE: Pass = Pass::new("dead-code", Action::Rewrite(dead_code::run));
const INLINE_VIEWS: Pass = Pass::new("inline-views", Action::Rewrite(inline::views));
const SHARE: Pass = Pass::new("share", Action::Rewrite(share::run));
const ALGEBRA: Pass = Pass::new("algebra", Action::Rewrite(algebra::run));
const EPILOGUES: Pass =
    Pass::new("epilogues", Action::Search(epilogues::run)).needs(&["inline-maps", "attention"]);

/// The last pass that fuses computes. Missed fusions are looked for in its result.
pub(super) const LAST_SIMPLIFICATION: &str = "dead-channels";

pub(super) const PIPELINE: &[Pass] = &[
    // Specialise the primitives whose computes the simplifications must see.
    Pass::new("sorts", Action::Rewrite(sorts::run)).precedes(INLINING),
    DEAD_CODE,
    Pass::new("packed-weights", Action::Graph(run_packed_weights)).precedes(INLINING),
    // Simplify.
    Pass::new("inline-directed", Action::Graph(run_inline_directed)).needs(&["dead-code"]).precedes(&[
        "inline-views",
        "inline-maps",
        "share",
    ]),
    Pass::new("loop-state", Action::Rewrite(loop_state::read_first)).needs(&["dead-code"]),
    INLINE_VIEWS,
    SHARE,
    DEAD_CODE,
    // Specialise contractions of bytes, before their weights are folded to floats and their operands fused.
    Pass::new("fold-parameters", Action::Search(run_fold_parameters)).needs(&["inline-views"]),
    ALGEBRA.if_found("fold-parameters"),
    Pass::new("sign-bytes", Action::Graph(run_sign_bytes))
        .needs(&["inline-views", "fold-parameters"])
        .precedes(&["integer"])
        .if_found("fold-parameters"),
    Pass::new("integer", Action::Graph(run_integer))
        .needs(&["inline-views", "fold-parameters"])
        .precedes(&["inline-maps", "fold-constants"])
        .if_found("fold-parameters"),
    SHARE,
    DEAD_CODE,
    // Simplify and fuse.
    Pass::new("fold-constants", Action::Rewrite(fold_constants::run)).needs(&["inline-views"]),
    Pass::new("tie-tables", Action::Rewrite(tie_tables::run)).needs(&["fold-constants"]),
    ALGEBRA,
    Pass::new("softmax", Action::Search(softmax::run)).needs(&["inline-views"]).precedes(&["inline-maps"]),
    INLINE_VIEWS.if_found("softmax"),
    SHARE.if_found("softmax"),
    DEAD_CODE.if_found("softmax"),
    Pass::new("inline-maps", Action::Rewrite(inline::maps)),
    ALGEBRA,
    Pass::new("attention", Action::Graph(run_attention)).needs(INLINING).precedes(&["epilogues"]),
    INLINE_VIEWS,
    SHARE,
    DEAD_CODE,
    // An epilogue can leave a view behind, and absorbing that can uncover another epilogue.
    EPILOGUES,
    INLINE_VIEWS.if_found("epilogues"),
    SHARE.if_found("epilogues"),
    DEAD_CODE.if_found("epilogues"),
    EPILOGUES.if_found("epilogues"),
    INLINE_VIEWS.if_found("epilogues"),
    SHARE.if_found("epilogues"),
    DEAD_CODE.if_found("epilogues"),
    EPILOGUES.if_found("epilogues"),
    INLINE_VIEWS.if_found("epilogues"),
    SHARE.if_found("epilogues"),
    DEAD_CODE.if_found("epilogues"),
    EPILOGUES.if_found("epilogues"),
    INLINE_VIEWS.if_found("epilogues"),
    SHARE.if_found("epilogues"),
    DEAD_CODE.if_found("epilogues"),
    Pass::new("unmerge", Action::Rewrite(unmerge::run)).needs(&["epilogues"]),
    Pass::new("join-directed", Action::Rewrite(join_directed::run)).needs(&["epilogues"]),
    Pass::new("fold-scales", Action::Rewrite(fold_scales::run)).needs(&["epilogues"]),
    Pass::new("dead-channels", Action::Rewrite(dead_channels::run)).needs(&["fold-scales"]),
    // Specialise what is fused, for the leading variant.
    Pass::new("requantise", Action::Rewrite(requantise::run)).needs(&["epilogues"]),
    Pass::new("bfloat", Action::Rewrite(bfloat::run))
        .needs(&["epilogues"])
        .if_asked(|options| options.bfloat),
    SHARE.if_asked(|options| options.bfloat),
    Pass::new("winograd", Action::Graph(run_winograd))
        .needs(&["epilogues", "fold-scales"])
        .undone_by(INLINING)
        .if_asked(|options| options.winograd),
    Pass::new("crossed", Action::Graph(run_crossed)).needs(&["epilogues", "requantise"]).undone_by(INLINING),
    Pass::new("widen", Action::Rewrite(widen::run)).undone_by(INLINING),
    SHARE,
    Pass::new("store-wide", Action::Rewrite(store_wide::run)).needs(&["widen", "share"]),
    Pass::new("narrow-weights", Action::Rewrite(narrow_weights::run))
        .needs(&["fold-constants"])
        .undone_by(INLINING),
    DEAD_CODE,
    Pass::new("narrow", Action::Rewrite(narrow::run)).needs(&["epilogues"]).undone_by(INLINING),
    Pass::new("siblings", Action::Rewrite(siblings::run)).needs(&["narrow"]),
    // Blocks are cut once it is known what stays in memory, and while each forest and each sum is still one node.
    Pass::new("row-blocks", Action::Graph(run_row_blocks))
        .needs(&["epilogues", "widen"])
        .precedes(&["partial-sums", "trees"])
        .undone_by(INLINING),
    Pass::new("partial-sums", Action::Graph(run_partial_sums))
        .needs(&["epilogues"])
        .precedes(&["split-sums"])
        .undone_by(&["inline-views", "inline-maps", "epilogues"]),
    Pass::new("split-sums", Action::Graph(run_split_sums)).needs(&["epilogues"]).undone_by(&[
        "inline-views",
        "inline-maps",
        "epilogues",
    ]),
    DEAD_CODE,
    Pass::new("trees", Action::Graph(run_trees)),
    // Finish the graph, which all variants share.
    Pass::new("order", Action::Graph(run_order)).precedes(&["outputs"]),
    Pass::new("gather", Action::Graph(run_gather)).needs(&["order"]).precedes(&["outputs"]),
    Pass::new("verify-graph", Action::Graph(run_verify_graph)).undone_by(&[
        "inline-views",
        "inline-maps",
        "dead-code",
    ]),
    Pass::new("outputs", Action::Graph(run_outputs)).undone_by(&["inline-views", "inline-maps", "share"]),
    Pass::new("layout", Action::Graph(run_layout)).needs(&["outputs"]).undone_by(INLINING),
    // Plan each variant.
    Pass::new("lower", Action::Lower(run_lower)).needs(&["layout"]),
    Pass::new("schedule", Action::Plan(run_schedule)).needs(&["lower"]),
    Pass::new("pack", Action::Plan(run_pack)).needs(&["schedule"]).undone_by(&["schedule"]),
    Pass::new("prefetch", Action::Plan(run_prefetch)).needs(&["pack"]),
    Pass::new("memory", Action::Plan(run_memory)).needs(&["pack"]),
    // Make one program of all the plans.
    Pass::new("verify-plans", Action::AllPlans(run_verify_plans)).needs(&["memory"]),
    Pass::new("ceilings", Action::AllPlans(run_ceilings)).needs(&["verify-plans"]).precedes(&["generate"]),
    Pass::new("generate", Action::Generate(run_generate)).needs(&["verify-plans"]),
    Pass::new("legalise", Action::Program(run_legalise)).needs(&["generate"]),
];

// Each of these hands a pass its share of the context.

fn run_packed_weights(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    packed_weights::run(graph, context.machine());
    Ok(())
}

fn run_inline_directed(graph: &mut Graph, _: &mut Context) -> Result<(), Error> {
    Ok(inline_directed::run(graph)?)
}

fn run_row_blocks(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    row_blocks::run(graph, context.machine());
    Ok(())
}

fn run_trees(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    trees::run(graph, context.machine())
}

/// Finds whether the graph has quantised operands, and only then folds their scales and zero points.
fn run_fold_parameters(graph: &mut Graph) -> bool {
    let is_quantised = integer::applies(graph);
    if is_quantised {
        fold_constants::sparing_bytes(graph);
    }
    is_quantised
}

fn run_sign_bytes(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    if integer::wants_signed(context.machine()) {
        integer::signs::run(graph);
    }
    Ok(())
}

fn run_integer(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    integer::run(graph, context.machine());
    Ok(())
}

fn run_attention(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    context.form.near_misses = attention::run(graph);
    Ok(())
}

fn run_winograd(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    let options = context.options();
    let mut choices = Vec::new();
    winograd::run(graph, &options.machine, &mut |choice| {
        let winograd::Choice { graph, compute, sources, description, names, default } = choice;
        let made = Knob::algorithm(graph, compute, description, names, default, options);
        let chosen = made.as_ref().map_or(default, |(_, chosen)| *chosen);
        choices.push(made.map(|(knob, _)| (knob, sources.to_vec())));
        chosen
    });
    context.form.algorithms = choices.into_iter().collect::<Result<_, _>>()?;
    Ok(())
}

fn run_crossed(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    // The variants share one graph, and one that multiplies bytes in one instruction must still get bytes.
    if !context.bundle.variants.iter().any(|variant| variant.options.machine.has_dot_of_bytes()) {
        crossed::run(graph, context.machine(), context.options().winograd);
    }
    Ok(())
}

fn run_partial_sums(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    partial_sums::run(graph, context.machine());
    Ok(())
}

fn run_split_sums(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    split_sums::run(graph, context.machine());
    Ok(())
}

fn run_order(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    order::run(graph, context.machine());
    Ok(())
}

fn run_gather(graph: &mut Graph, _: &mut Context) -> Result<(), Error> {
    Ok(gather::run(graph)?)
}

fn run_verify_graph(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    context.form.verified = Some(context.verifier.verify(graph)?);
    Ok(())
}

fn run_outputs(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    context.form.delivery = Some(outputs::run(graph));
    Ok(())
}

fn run_layout(graph: &mut Graph, context: &mut Context) -> Result<(), Error> {
    let delivery = context.form.delivery.as_ref().expect("layout needs outputs");
    context.form.layouts = Some(layout::run(graph, delivery, &context.bundle.widest().machine));
    Ok(())
}

fn run_lower(graph: &Arc<Graph>, context: &mut Context) -> Result<Plan, Error> {
    let options = context.options();
    let form = &mut context.form;
    let laid_out = form.laid_out.get_or_insert_with(|| {
        let (layouts, delivery) = form.layouts.take().zip(form.delivery.take()).expect("lower needs layout");
        LaidOut::new(graph.clone(), layouts, delivery)
    });
    let buffers = form.buffers.take().unwrap_or_else(|| laid_out.buffers.clone());
    let mut grouping = lower::Grouping::default();
    let plan = lower::run(laid_out, buffers, options, &mut grouping)?;
    if context.variant == context.bundle.reported {
        form.groups = grouping.choices.into_iter().map(Knob::group).collect();
        form.missed_groups = grouping.missed;
    }
    Ok(plan)
}

fn run_schedule(plan: &mut Plan, context: &mut Context) -> Result<(), Error> {
    schedule::run(plan, context.options(), &mut context.knobs)
}

fn run_pack(plan: &mut Plan, context: &mut Context) -> Result<(), Error> {
    let options = context.options();
    pack::run(plan, &mut context.packer, options, &mut context.knobs)
}

fn run_prefetch(plan: &mut Plan, context: &mut Context) -> Result<(), Error> {
    prefetch::run(plan, context.machine());
    Ok(())
}

fn run_memory(plan: &mut Plan, context: &mut Context) -> Result<(), Error> {
    memory::run(plan, context.machine(), &mut context.weights);
    Ok(())
}

/// The plans of the general form are verified with the others, since they share their failures.
fn run_verify_plans(plans: &mut [Plan], context: &mut Context) -> Result<(), Error> {
    let machines = context.bundle.variants.iter().map(|variant| &variant.options.machine).cycle();
    let all = plans.iter_mut().chain(context.general.iter_mut().flatten()).zip(machines).collect();
    let mut reports = verify::verify_plans(all, context.weights.size)?.into_iter();
    reports.by_ref().take(plans.len()).for_each(|report| context.verified_plans.merge(report));
    for (report, general) in reports.zip(context.general.iter().flatten()) {
        context.verified_plans.merge(report.of_general_form(&general.graph, &plans[0].graph));
    }
    Ok(())
}

fn run_ceilings(plans: &mut [Plan], context: &mut Context) -> Result<(), Error> {
    context.ceilings = Some(ceilings::run(plans.iter_mut().chain(context.general.iter_mut().flatten())));
    Ok(())
}

fn run_generate(plans: &[Plan], context: &mut Context) -> Program {
    let emitted = generate::emit(plans, context.general.as_deref(), context.bundle, context.weights.size);
    context.weights_header = emitted.weights_header;
    context.functions = emitted.kernels;
    emitted.program
}

fn run_legalise(program: &mut Program, context: &mut Context) {
    let machines: Vec<_> = context.bundle.variants.iter().map(|variant| &variant.options.machine).collect();
    legalise::legalise_variants(program, &machines);
}
