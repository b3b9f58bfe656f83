//! Pipelines of several stages and inputs, what is said of them beside the graph, and the forms that they take.

use olc_image::{Axis, Colour, Diagnostic, Layout, Level};
use olc_ir::graph::{Compute, Graph, Node};
use olc_ir::{DType, Expr, Tensor};
use olc_onnx::ImportOptions;

use crate::{import, import_with, pipeline, run};

fn bytes(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::from_ints(DType::U8, shape, values.iter().copied())
}

fn floats(shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_floats(DType::F32, shape, values.iter().copied())
}

const BLEND: &str = "
version = 1
outputs = ['mixed', { name = 'planes', from = 'front', layout = 'planar', type = 'float32' }]
[inputs.front]
frames = 'open'
[inputs.back]
[inputs.soft-mask]
format = 'grey'
[stages.mixed]
operation = 'expression'
formula = 'lerp(back, front, soft-mask / 255)'
";

#[test]
fn a_formula_combines_inputs_and_spreads_grey_and_single_frames() {
    let inputs = [
        bytes(&[2, 1, 1, 3], &[10, 20, 30, 0, 0, 0]),
        bytes(&[1, 1, 3], &[110, 120, 130]),
        bytes(&[1, 1], &[51]),
    ];
    let outputs = run(&import(BLEND), &inputs).unwrap();
    assert_eq!(outputs[0], bytes(&[2, 1, 1, 3], &[90, 100, 110, 88, 96, 104]));
    assert_eq!(outputs[1], floats(&[2, 3, 1, 1], &[10.0, 20.0, 30.0, 0.0, 0.0, 0.0]));
    let misfit =
        run(&import(BLEND), &[inputs[0].clone(), inputs[1].clone(), bytes(&[1, 2], &[0, 0])]).unwrap_err();
    assert!(misfit.contains("\"mixed\" (expression) cannot combine \"back\""), "{misfit}");
}

#[test]
fn formulas_mean_what_they_say_at_their_extremes() {
    let far = "x * 1048576 // 3 * 1048576 // 3 * 1048576 // 3 * 1048576 // 3 * 1048576";
    for (formula, expected) in [
        (format!("image({far}, y)"), [1, 3, 3]),
        ("(image * 2654435761) % 256".into(), [177, 98, 19]),
        ("image + 3000000000 - 3000000000".into(), [1, 2, 3]),
        ("d = 255 - image\n(image + d) // 2".into(), [127; 3]),
    ] {
        let imported =
            import(&pipeline("format = 'grey'", &format!("op = 'formula'\nformula = {formula:?}")));
        assert_eq!(
            run(&imported, &[bytes(&[1, 3], &[1, 2, 3])]).unwrap(),
            [bytes(&[1, 3], &expected)],
            "{formula}"
        );
    }
}

#[test]
fn a_grey_image_that_comes_first_leaves_the_channels() {
    let stages = "name = 'mask'\nop = 'color-convert'\nto = 'grey' --- op = 'formula'\nformula = '(mask > 0) * image[2 - c]'";
    let outputs = run(&import(&pipeline("", stages)), &[bytes(&[1, 1, 3], &[7, 8, 9])]).unwrap();
    assert_eq!(outputs, [bytes(&[1, 1, 3], &[9, 8, 7])]);
}

#[test]
fn parameters_that_are_tiny_or_no_numbers_give_sound_results() {
    let parameter = "format = 'grey'\ntype = 'uint16'\n[[parameters]]\nname = 'p'\ntype = 'float64'";
    let image = Tensor::from_ints(DType::U16, &[1, 3], [60000, 60003, 60001]);
    let middle = |stage: &str, value: f64| {
        let inputs = [image.clone(), Tensor::from_floats(DType::F64, &[], [value])];
        run(&import(&pipeline(parameter, stage)), &inputs).unwrap()[0].ints().nth(1)
    };
    let kernel =
        "op = 'convolve'\nkernel = [0.123456789, -0.246913571, 0.123456782]\ndivisor = 'p'\ntype = 'int16'";
    assert_eq!(middle(kernel, 0.0001), Some(-6173));
    assert_eq!(middle("op = 'blur'\nsize = 3\nsigma = 'p'", f64::NAN), Some(60003));
}

#[test]
fn a_stage_that_no_output_needs_cannot_fail() {
    let stages = "op = 'crop'\nwidth = 100 --- op = 'flip'\ninput = 'image'";
    let outputs = run(&import(&pipeline("format = 'grey'", stages)), &[bytes(&[1, 2], &[1, 2])]).unwrap();
    assert_eq!(outputs, [bytes(&[1, 2], &[2, 1])]);
}

#[test]
fn an_output_that_is_asked_for_keeps_its_type() {
    let text = pipeline("", "op = 'flip'\n[[outputs]]\nname = 'flip'\ntype = 'float32'");
    let graph = import_with(&text, &ImportOptions { outputs: vec!["flip".into()], ..Default::default() })
        .unwrap()
        .graph;
    assert_eq!(graph.values[graph.outputs[0].value].dtype, DType::F32);
}

#[test]
fn a_histogram_becomes_a_table() {
    let stages = "name = 'below'\noperation = 'histogram'\nbins = 4\nhigh = 4\ncumulative = true
        --- name = 'levels'\noperation = 'expression'\nformula = '255 * below / below[3]'\ntype = 'uint8'
        --- operation = 'look-up'\ninput = 'image'\ntable = 'levels'";
    let outputs =
        run(&import(&pipeline("format = 'grey'", stages)), &[bytes(&[1, 5], &[0, 1, 1, 3, 2])]).unwrap();
    assert_eq!(outputs, [bytes(&[1, 5], &[51, 153, 153, 255, 204])]);
}

#[test]
fn a_letterbox_gives_its_scale_and_offset() {
    let stages = "name = 'boxed'\noperation = 'letterbox'\nwidth = 8\nheight = 9\n[[outputs]]\nname = 'boxed.scale'\n[[outputs]]\nname = 'boxed.offset'";
    let outputs = run(&import(&pipeline("format = 'grey'", stages)), &[bytes(&[5, 16], &[0; 80])]).unwrap();
    assert_eq!(outputs, [floats(&[2], &[0.5, 0.6]), floats(&[2], &[0.0, 3.0])]);
}

#[test]
fn white_outlasts_a_change_of_type() {
    let stages = "operation = 'flip'\ntype = 'float32' --- operation = 'normalise'";
    let outputs = run(
        &import(&pipeline("format = 'grey'\ntype = 'uint16'\nwhite = 1024", stages)),
        &[Tensor::from_ints(DType::U16, &[1, 1], [256])],
    );
    assert_eq!(outputs.unwrap(), [floats(&[1, 1], &[0.25])]);
}

#[test]
fn a_crop_outside_the_image_fails_its_run() {
    let stages = "operation = 'crop'\nx = 'left'\nwidth = 2\n[[parameters]]\nname = 'left'\ntype = 'int32'";
    let imported = import(&pipeline("format = 'grey'", stages));
    let at =
        |left: i64| run(&imported, &[bytes(&[1, 3], &[1, 2, 3]), Tensor::from_ints(DType::I32, &[], [left])]);
    assert_eq!(at(1).unwrap(), [bytes(&[1, 2], &[2, 3])]);
    for left in [-1, 2, i32::MAX.into()] {
        assert!(at(left).unwrap_err().contains("cannot cut 2 by height pixels"));
    }
}

#[test]
fn an_infinity_reaches_only_the_pixels_that_it_has_a_weight_in() {
    let mut values = vec![1.0; 1300];
    values[0] = f64::INFINITY;
    let stages = [
        ("operation = 'resize'\nwidth = 3900\nheight = 1", 4),
        ("operation = 'resize'\nwidth = 130\nheight = 1\nmethod = 'area'", 1),
        ("operation = 'affine-warp'\nmatrix = [[1, 0, 2], [0, 1, 0]]", 1),
        ("operation = 'blur'\nmethod = 'box'\nsize = [41, 1]", 21),
        ("operation = 'blur'\nmethod = 'box'\nsize = [601, 1]", 301),
    ];
    for (stage, reached) in stages {
        for width in ["1300", "'open'"] {
            let imported = import(&pipeline(
                &format!("type = 'float32'\nformat = 'grey'\nwidth = {width}\nheight = 1"),
                stage,
            ));
            let result = run(&imported, &[floats(&[1, 1300], &values)]).unwrap().remove(0);
            assert!(!result.floats().any(f64::is_nan), "{stage}");
            assert_eq!(result.floats().filter(|value| value.is_infinite()).count(), reached, "{stage}");
        }
    }
}

#[test]
fn a_large_box_of_floats_forgets_a_large_value() {
    let mut values = vec![0.001; 2000];
    values[0] = 1e9;
    for size in [99, 999] {
        let stage = format!("operation = 'blur'\nmethod = 'box'\nsize = [{size}, 1]");
        let result = run(
            &import(&pipeline("type = 'float32'\nformat = 'grey'", &stage)),
            &[floats(&[1, 2000], &values)],
        )
        .unwrap();
        assert!(result[0].floats().skip(size).all(|value| (value - 0.001).abs() < 2e-8));
    }
}

fn computes(graph: &Graph) -> impl Iterator<Item = &Compute> {
    graph.nodes.iter().filter_map(Node::compute)
}

#[test]
fn each_filter_takes_its_cheapest_form() {
    // Each has the computes that it should make, and whether any of those has floats.
    let forms = [
        ("uint8", "operation = 'blur'\nsize = 3", 1, false),
        (
            "uint8",
            "operation = 'convolve'\nkernel = [[1, 4, 6, 4, 1], [2, 8, 12, 8, 2]]\ndivisor = 48",
            2,
            false,
        ),
        ("uint8", "operation = 'convolve'\nkernel = [[0.05, 0.1, 0, 0.1], [0.15, 0.3, 0, 0.3]]", 2, false),
        ("uint8", "operation = 'convolve'\nkernel = [[0, -1, 0], [-1, 5, -1], [0, -1, 0]]", 1, false),
        ("float32", "operation = 'blur'\nsize = 3", 1, true),
        ("uint8", "operation = 'blur'\nsigma = 1.3", 2, false),
        ("uint16", "operation = 'blur'\nsigma = 1.3", 2, true),
        ("uint16", "operation = 'blur'\nmethod = 'box'\nsize = 9", 2, false),
        ("uint8", "operation = 'expression'\nformula = '(image(x - 1, y) * 0.3 + image) / 3'", 1, false),
        ("uint8", "operation = 'color-convert'\nto = 'yuv'", 4, false),
        ("uint8", "operation = 'resize'\nwidth = 64\nheight = 20", 1, false),
    ];
    for (dtype, stage, count, has_floats) in forms {
        let graph = import(&pipeline(&format!("type = '{dtype}'\nwidth = 64\nheight = 48"), stage)).graph;
        let floats =
            computes(&graph).any(|compute| compute.ops().any(|(scalar, _)| compute.dtype(scalar).is_float()));
        assert_eq!((computes(&graph).count(), floats), (count, has_floats), "{stage}");
    }
}

#[test]
fn a_larger_window_reads_hardly_any_more() {
    const SIDE: i64 = 1 << 15;
    for operation in ["'blur'\nmethod = 'box'", "'dilate'"] {
        for size in [128, 777, 4095] {
            let input = format!("format = 'grey'\nwidth = {SIDE}\nheight = {SIDE}");
            let graph = import(&pipeline(&input, &format!("operation = {operation}\nsize = {size}"))).graph;
            let reads = |compute: &Compute| {
                compute.reads().count() as i64 * compute.extents.values().map(Expr::offset).product::<i64>()
            };
            // The eight parts of a block are counted apart, though they share their reads once they are fused.
            assert!(computes(&graph).map(reads).sum::<i64>() < 30 * SIDE * SIDE, "{size}");
        }
    }
}

const SCHEDULED: &str = "
version = 1
[target]
cpus = ['AVX2', 'sse4.2']
triple = 'x86_64-unknown-linux-gnu'
[[inputs]]
format = 'nv12'
pitch = 'open'
[[stages]]
name = 'rgb'
operation = 'color-convert'
to = 'rgb'
schedule = { compute_at = 'soft.y', store_at = 'soft', reorder = ['y', 'x', 'c'] }
[[stages]]
name = 'soft'
operation = 'blur'
layout = 'planar'
[stages.schedule]
tile = { x = 256, y = 32 }
vectorize = { x = 16 }
parallel = false
";

#[test]
fn the_description_has_the_target_the_ports_and_the_schedules() {
    let imported = import(SCHEDULED);
    let pipeline = &imported.pipeline;
    assert_eq!(pipeline.target.cpus.iter().map(|cpu| &cpu.value).collect::<Vec<_>>(), ["avx2", "sse4.2"]);
    let input = pipeline.inputs[0].image.as_ref().unwrap();
    assert_eq!(input.format.layout, Layout::Nv12);
    assert_eq!(input.pitch.as_ref().unwrap().width_input.as_ref(), Some(&pipeline.inputs[1].name));
    let output = pipeline.outputs[0].image.as_ref().unwrap();
    assert_eq!((output.format.colour, output.format.layout), (Colour::Rgb, Layout::Planar));

    let [rgb, soft] = &pipeline.stages[..] else { panic!() };
    assert_eq!(
        (rgb.tensors.len(), &rgb.axes[..], &soft.reads[..]),
        (3, &[Axis::Y, Axis::X][..], &["rgb".to_owned()][..])
    );
    assert_eq!(imported.graph.sources[soft.sources[0]].name, "soft");
    let compute_at = rgb.schedule.as_ref().unwrap().compute_at.as_ref().unwrap();
    assert_eq!(compute_at.value, Level::Within { stage: "soft".into(), axis: Some(Axis::Y) });
    let schedule = soft.schedule.as_ref().unwrap();
    assert!(schedule.parallel.as_ref().unwrap().value.is_empty() && schedule.reorder.is_none());
    let rows = schedule.tile.as_ref().unwrap().value[1];
    assert_eq!((rows.axis, rows.size), (Axis::Y, Some(32)));
    let later = pipeline.file.render(Diagnostic::invalid("too tall").at(rows.span)).message;
    assert!(later.starts_with("too tall\n  --> p.toml:19:19"), "{later}");
}

#[test]
fn a_state_keeps_a_running_mean() {
    let text = "version = 1\n[inputs.frame]\n[inputs.past]\ntype = 'float32'\n[stages.mean]\noperation = 'expression'\nformula = 'lerp(past, frame, 0.1)'";
    let state = vec![olc_onnx::StatePair { past: "past".into(), present: "mean".into() }];
    assert_eq!(
        import_with(text, &ImportOptions { state, ..Default::default() }).unwrap().graph.state,
        [(1, 0)]
    );
}
