//! Which layers form groups, where a chain of them is cut, and that tiles of any shape change no result.

use olc::ElementType;
use olc_ir::plan::{Plan, Role, Stage, Work};
use olc_passes::verify::Reason;
use olc_tests::graphs::{Case, Engine, targets};
use olc_tests::{Onnx, for_x86, plan_of, random};

#[test]
fn a_chain_is_cut_at_a_narrow_tensor_rather_than_a_wide_one() {
    let mut model = Onnx::new(20).input("x0", ElementType::F32, "1 3 224 224");
    // The outputs, the inputs of a group, the groups, the taps and the stride: an inverted bottleneck after a stem.
    let layers = [
        (32, 3, 1, 3, 2),
        (32, 1, 32, 3, 1),
        (16, 32, 1, 1, 1),
        (96, 16, 1, 1, 1),
        (96, 1, 96, 3, 2),
        (24, 96, 1, 1, 1),
    ];
    for (n, (outputs, inputs, groups, taps, stride)) in layers.into_iter().enumerate() {
        model = model
            .constant(&format!("w{n}"), &random(&[outputs, inputs, taps, taps], 1))
            .node("Conv", &format!("x{n} w{n}"), &format!("x{}", n + 1))
            .attribute("group", groups)
            .attribute("pads", [taps as i64 / 2; 4])
            .attribute("strides", [stride; 2]);
    }
    let plan = plan_of(&model.output("x6").load(), &for_x86("avx512"));
    let slots = plan.memory.slots.iter().flat_map(|slot| &slot.sizes).filter_map(|size| size.as_const());
    assert_eq!(slots.max(), Some(16 * 112 * 112 * 4), "{plan}");
}

/// The input is planar, and all else has its channels last. A tile of one plane would waste both the lines and the lanes.
#[test]
fn a_tile_keeps_the_channels_that_a_convolution_makes_together() {
    for size in ["height width", "256 256"] {
        let model = Onnx::new(19).input("x", ElementType::F32, &format!("1 16 {size}"));
        let model = convolve(model, "x", "a", [16, 16, 3])
            .attribute("strides", [2; 2])
            .node("AveragePool", "x", "b")
            .attribute("kernel_shape", [2; 2])
            .attribute("strides", [2; 2])
            .attribute("ceil_mode", 1)
            .node("Add", "a b", "c");
        let model = convolve(model, "c", "y", [16, 16, 3]).output("y");
        let plan = plan_of(&model.load(), &for_x86("avx512")).to_string();
        let cuts_planes = |line: &&str| {
            line.contains("cuts [{axis i1, band {step 1,") && line.contains("start tile, extent 1}")
        };
        let first_layers = plan.split("Conv \"y\"").next().unwrap();
        assert_eq!(first_layers.lines().find(cuts_planes), None, "{plan}");
    }
}

fn image(channels: usize) -> Onnx {
    Onnx::new(19).input("x", ElementType::F32, &format!("1 {channels} height width"))
}

/// A square convolution that keeps the size. Its shape is its outputs, its inputs and its taps.
fn convolve(model: Onnx, from: &str, to: &str, [outputs, inputs, taps]: [usize; 3]) -> Onnx {
    let name = format!("w_{to}");
    let model = model.weights(&name, &[outputs, inputs, taps, taps]);
    model.node("Conv", &format!("{from} {name}"), to).attribute("pads", [taps as i64 / 2; 4])
}

/// Two convolutions around what `middle` makes of `a`, which is `b` and has so many channels.
fn around(channels: usize, middle: impl FnOnce(Onnx) -> Onnx) -> Onnx {
    convolve(middle(convolve(image(2), "x", "a", [4, 2, 3])), "b", "y", [3, channels, 3])
}

fn padded(mode: &str) -> Onnx {
    let model = convolve(image(2), "x", "a", [4, 2, 3]).ints("pads", &[0, 0, 2, 1, 0, 0, 1, 2]);
    let model = model.node("Pad", "a pads", "b").attribute("mode", mode);
    model.weights("w", &[3, 4, 4, 4]).node("Conv", "b w", "y")
}

fn resized(mode: &str, scale: f32) -> Onnx {
    let scales = olc::Tensor::new(&[4], &[1.0, 1.0, scale, scale]).unwrap();
    around(4, |model| {
        model.constant("scales", &scales).node("Resize", "a - scales", "b").attribute("mode", mode)
    })
}

fn computes_outside_groups(plan: &Plan) -> Vec<String> {
    let alone = plan.kernels().into_iter().filter(|kernel| !matches!(kernel.work, Work::Group(_)));
    let is_image = |kernel: &&olc_ir::plan::Kernel| kernel.cost.bytes.symbols().len() > 1;
    alone.filter(is_image).map(|kernel| kernel.kind()).collect()
}

/// The whole of an open image model must be one group, which is proved and right for tiles of each kind.
#[track_caller]
fn check_tiles(model: Onnx, channels: usize) {
    let shapes = [[3, 3], [13, 21], [26, 10]].map(|[height, width]| [1, channels, height, width]);
    let mut case =
        Case { tolerance: 1e-4, ..Case::of_model(model, &shapes.each_ref().map(|shape| &shape[..])) };
    let kinds = [(1, "rows 3"), (2, "rows 1; columns 6; slide; strips 2"), (2, "rows 5; columns 9")];
    for ((shared, tiles), target) in kinds.into_iter().zip(targets().iter().rev().cycle()) {
        case.write_longest_group(target, shared, tiles);
        let lowered = case.lower(target).unwrap();
        let plan = &lowered.planned.plan;
        assert_eq!(computes_outside_groups(plan), [""; 0], "{tiles}\n{plan}");
        let unproved = lowered.verified.checked.iter().filter(|check| check.reason != Reason::IndexFromData);
        assert_eq!(unproved.map(|check| &check.claim[..]).collect::<Vec<_>>(), [""; 0], "{tiles}\n{plan}");
        let verdict = case.compare(Engine::Jit, [target], |got, expected| case.difference(got, expected));
        assert_eq!(verdict, Ok(()), "{tiles}");
    }
}

#[test]
fn tiles_pass_through_each_kind_of_edge() {
    ["constant", "edge", "reflect"].into_iter().for_each(|mode| check_tiles(padded(mode), 2));
}

#[test]
fn tiles_pass_through_a_resize_by_a_whole_factor() {
    for (mode, scale) in [("nearest", 2.0), ("linear", 3.0), ("cubic", 2.0), ("linear", 0.5)] {
        check_tiles(resized(mode, scale), 2);
    }
}

#[test]
fn tiles_pass_through_pooling() {
    let pool = |operator: &str, taps: i64| {
        around(4, |model| {
            let model = model.node(operator, "a", "b").attribute("kernel_shape", [taps; 2]);
            model.attribute("strides", [2, 2]).attribute("pads", [taps - 2; 4])
        })
    };
    check_tiles(pool("MaxPool", 3), 2);
    check_tiles(pool("AveragePool", 2), 2);
}

#[test]
fn tiles_pass_through_a_concatenation_and_a_pixel_shuffle() {
    let join =
        |model| convolve(model, "a", "more", [5, 4, 3]).node("Concat", "a more", "b").attribute("axis", 1);
    check_tiles(around(9, join), 2);
    check_tiles(around(1, |model| model.node("DepthToSpace", "a", "b").attribute("blocksize", 2)), 2);
}

#[test]
fn tiles_pass_through_winograd_layers_and_a_shortcut() {
    let model = convolve(convolve(image(1), "x", "a", [32, 1, 1]), "a", "b", [32, 32, 3]);
    check_tiles(convolve(model, "b", "c", [32, 32, 3]).node("Add", "c a", "y"), 1);
}

#[test]
fn a_plan_that_slides_is_run_by_its_interpreter() {
    let mut case = Case { tolerance: 1e-4, ..Case::of_model(padded("reflect"), &[&[1, 2, 23, 5]]) };
    case.write_longest_group(&targets()[0], 2, "rows 3; columns 4; slide");
    assert_eq!(case.compare_plan(&targets()[0]), Ok(()));
}

fn workspace(plan: &Plan, size: i64) -> i64 {
    let workspace = plan.memory.workspace();
    (workspace.shared + workspace.each_worker).evaluate(&mut |_| size)
}

#[test]
fn the_workspace_of_a_chain_over_an_open_image_does_not_grow_with_it() {
    let model = convolve(convolve(image(3), "x", "a", [32, 3, 5]), "a", "b", [32, 32, 3]);
    let model =
        convolve(model, "b", "c", [12, 32, 3]).node("DepthToSpace", "c", "y").attribute("blocksize", 2);
    let plan = plan_of(&model.output("y").load(), &for_x86("avx2"));
    assert_eq!(workspace(&plan, 100), workspace(&plan, 4000), "{plan}");
    let keeps =
        |stage: &&Stage| matches!(stage, Stage::Nest(nest) if matches!(nest.origin.role, Role::Keep { .. }));
    assert_eq!(plan.kernels()[0].stages.iter().filter(keeps).count(), 2, "{plan}");
}

#[test]
fn towers_take_the_same_workspace_in_whatever_order_the_file_has_them() {
    let plan = |order: [(usize, usize); 6]| {
        let mut model = Onnx::new(19).input("x", ElementType::F32, "1 3 192 192");
        for (tower, layer) in order {
            let from = if layer == 0 { "x".into() } else { format!("t{tower}_{}", layer - 1) };
            let shape = [[32, 3, 3], [32, 32, 1], [4, 32, 1]][layer];
            model = convolve(model, &from, &format!("t{tower}_{layer}"), shape);
        }
        let model = model.node("Add", "t0_2 t1_2", "y").output("y");
        let plan = plan_of(&model.load(), &for_x86("avx2"));
        (plan.kernels().len(), workspace(&plan, 0))
    };
    let in_turn = plan([(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)]);
    assert_eq!(plan([(0, 0), (1, 0), (0, 1), (1, 1), (0, 2), (1, 2)]), in_turn);
    assert!(in_turn.1 < 32 * 192 * 192 * 4, "{in_turn:?}");
}

#[test]
fn a_missed_group_has_its_reason() {
    let reasons = |model: Onnx| {
        let lowered = Case::of_model(model, &[]).lower(&targets()[0]).unwrap();
        lowered.planned.missed_groups().iter().map(|miss| miss.obstacle.describe().0).collect::<Vec<_>>()
    };
    assert!(reasons(padded("wrap")).contains(&"unbounded"));
    assert!(!reasons(padded("edge")).contains(&"unbounded"));
    let model = convolve(convolve(image(2), "x", "a", [16, 2, 5]), "a", "b", [16, 16, 5]);
    let model = model.node("GlobalMaxPool", "b", "peak").node("Mul", "a peak", "y");
    assert!(reasons(model).contains(&"read-elsewhere"));
}
