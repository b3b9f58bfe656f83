//! The options that pin sizes, bind inputs and choose outputs.

use std::ops::Bound;

use olc_image::Imported;
use olc_ir::graph::Port;
use olc_ir::{DType, Tensor};
use olc_onnx::{DimRange, ErrorKind, ImportOptions};

use crate::{import_with, pipeline};

/// Options from words like those of the command line: `dim width 4`, `range width 1 9`, `shape image 4 4 3`.
fn options(words: &str) -> ImportOptions {
    let mut options = ImportOptions::default();
    for option in words.split_terminator(',') {
        let words: Vec<&str> = option.split_whitespace().collect();
        let name = words[1].to_owned();
        let numbers: Vec<usize> = words[2..].iter().map(|word| word.parse().unwrap()).collect();
        match words[0] {
            "dim" => _ = options.dims.insert(name, numbers[0]),
            "range" => {
                _ = options.ranges.insert(
                    name,
                    DimRange { start: Bound::Included(numbers[0]), end: Bound::Included(numbers[1]) },
                )
            }
            "shape" => _ = options.input_shapes.insert(name, numbers),
            "const" => {
                let tensor = Tensor::from_ints(
                    DType::I64,
                    &[numbers.len()],
                    numbers.iter().map(|&number| number as i64),
                );
                options.constants.insert(name, tensor.into());
            }
            _ => options.outputs.push(name),
        }
    }
    options
}

/// As in `image[4, width] -> flip[4, width]`, with the greatest value of each symbol that has one.
fn signature(Imported { graph, .. }: &Imported) -> String {
    let size = |size: &olc_ir::Expr| match size.as_sym().filter(|sym| sym.range.most().is_some()) {
        Some(sym) => format!("{} in {}", graph.describe(size), sym.range),
        None => graph.describe(size),
    };
    let port = |port: &Port| {
        format!("{}[{}]", port.name, port.shape.iter().map(size).collect::<Vec<_>>().join(", "))
    };
    [&graph.inputs, &graph.outputs]
        .map(|ports| ports.iter().map(port).collect::<Vec<_>>().join(" "))
        .join(" -> ")
}

const GREY: &str = "name = 'g'\noperation = 'color-convert'\nto = 'grey'";

#[test]
fn sizes_are_fixed_ranged_or_open() {
    let two = "name = 'a'\nwidth = 'w'\n[[inputs]]\nname = 'b'\nwidth = 'w'";
    for (input, words, inputs) in [
        ("", "", "image[height, width, 3]"),
        ("width = 4\nheight = '..9'\nframes = 'n: 2..3'", "", "image[n in 2..3, height in 1..9, 4, 3]"),
        ("", "dim width 4, range height 0 9", "image[height in 1..9, 4, 3]"),
        ("height = '5..20'", "range height 1 9, dim image.width 2", "image[height in 5..9, 2, 3]"),
        ("format = 'planar'\nchannels = 4", "shape image 4 5 6", "image[4, 5, 6]"),
        ("format = 'nv12'", "", "image[image.rows, width]"),
        ("format = 'i420'", "dim height 1080", "image[1620, width]"),
        ("format = 'nv12'", "range height 1 1081", "image[image.rows in 3..1620, width]"),
        ("pitch = 64", "", "image[height, 64] image.width[0, width]"),
        ("pitch = 'open'\nwidth = 5", "shape image 7 16", "image[7, 16]"),
        (two, "", "a[a.height, w, 3] b[b.height, w, 3]"),
        (two, "shape b 2 4 3", "a[a.height, 4, 3] b[2, 4, 3]"),
        (two, "dim height 7, dim b.height 8", "a[7, w, 3] b[8, w, 3]"),
    ] {
        let imported =
            import_with(&pipeline(input, GREY), &options(words)).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(signature(&imported).split(" -> ").next(), Some(inputs), "{input} with {words}");
    }
}

const BRANCHES: &str = "
name = 'g'\noperation = 'color-convert'\nto = 'grey'
--- name = 'mask'\noperation = 'threshold'\nthreshold = 'level'
--- name = 'boxed'\noperation = 'letterbox'\nwidth = 2\nheight = 2
[[parameters]]\nname = 'level'\ntype = 'uint8'
[[outputs]]\nname = 'small'\nfrom = 'boxed'";

#[test]
fn any_stage_can_be_an_output_and_a_parameter_a_constant() {
    for (words, expected) in [
        ("", "image[4, 4, 3] level[] -> small[2, 2]"),
        ("const level 7", "image[4, 4, 3] -> small[2, 2]"),
        ("output g", "image[4, 4, 3] -> g[4, 4]"),
        ("output mask, output image, output mask", "image[4, 4, 3] level[] -> mask[4, 4] image[4, 4, 3]"),
        ("output boxed.scale, output small", "image[4, 4, 3] level[] -> boxed.scale[2] small[2, 2]"),
    ] {
        let imported = import_with(&pipeline("width = 4\nheight = 4", BRANCHES), &options(words)).unwrap();
        assert_eq!(signature(&imported), expected);
    }
}

#[test]
fn options_that_do_not_fit_are_bad_usage() {
    for (input, words, message) in [
        ("", "dim widht 4", "did you mean \"width\"?"),
        ("width = 4", "dim width 4", "has no open dimension \"width\""),
        ("", "dim width 0", "needs its width to be from 1 to 65536, and cannot be given 0"),
        ("", "dim width 65537", "cannot be given 65537"),
        ("width = '..9'", "range width 10 20", "to be from 1 to 9, and cannot be given from 10 to 20"),
        ("", "range width 5 4", "is empty"),
        ("width = 4", "shape image 5 5 3", "needs its width to be 4, and cannot be given 5"),
        ("", "shape image 5 5 4", "needs its channels to be 3, and cannot be given 4"),
        ("", "shape image 5 5 3, dim width 6", "needs its width to be 6, and cannot be given 5"),
        ("", "shape image 5 5", "has the shape [height, width, channels], and cannot be given [5, 5]"),
        ("format = 'nv12'", "shape image 1000 8", "has the shape [height * 3 / 2, width]"),
        ("format = 'nv12'", "dim height 5", "needs an even height, not 5"),
        ("format = 'nv12'", "dim width 5", "needs an even width for nv12, not 5"),
        ("", "shape imag 5 5 3", "did you mean \"image\"?"),
        ("", "const level 300", "has type uint8, which cannot hold"),
        ("", "const level 1 2", "has the shape [], and cannot be given [2]"),
        ("", "output maks", "did you mean \"mask\"?"),
    ] {
        let error = import_with(&pipeline(input, BRANCHES), &options(words)).err().expect(words);
        assert!(error.kind == ErrorKind::Usage && error.message.contains(message), "{words}: {error}");
    }
}
