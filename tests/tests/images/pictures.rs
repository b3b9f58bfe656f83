//! Pictures into and out of the command line, and those of the report.

use std::io::Cursor;

use image::{DynamicImage, ImageBuffer, ImageFormat, Luma, Rgb, RgbImage};
use olc::Tensor;
use serde_json::{Value, json};

use crate::folder::Folder;

fn photo() -> DynamicImage {
    RgbImage::from_fn(48, 32, |x, y| Rgb([5 * x as u8, 7 * y as u8, 200 - 2 * (x + y) as u8])).into()
}

fn encoded(picture: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// It holds `in.png`, and `p.toml` with one input that has the keys `input`.
fn folder(input: &str, rest: &str) -> Folder {
    let folder = Folder::with(&[]);
    folder.write("p.toml", format!("version = 1\n[[inputs]]\n{input}\n{rest}"));
    folder.write("in.png", encoded(&photo(), ImageFormat::Png));
    folder
}

fn written(folder: &Folder, name: &str) -> DynamicImage {
    image::load_from_memory(&folder.read(name)).unwrap()
}

fn distance(a: &DynamicImage, b: &DynamicImage) -> u8 {
    assert_eq!([a.width(), a.height()], [b.width(), b.height()]);
    a.to_rgb8().iter().zip(b.to_rgb8().iter()).map(|(a, b)| a.abs_diff(*b)).max().unwrap()
}

const FLIP: &str = "[[stages]]\noperation = 'flip'";

#[test]
fn a_picture_reaches_an_input_of_any_format() {
    for (input, most) in [
        ("format = 'rgb'", 0),
        ("format = 'bgr'", 0),
        ("format = 'rgba'", 0),
        ("format = 'planar'", 0),
        ("type = 'uint16'", 0),
        ("type = 'float32'", 0),
        ("pitch = 'open'\nframes = 'open'", 0),
        // Four pixels share their colour.
        ("format = 'nv12'", 10),
        ("format = 'i420'\npitch = 64", 10),
    ] {
        let folder = folder(input, FLIP);
        folder.run("olc run p.toml -i in.png -o out.png --check").succeeds();
        assert!(distance(&written(&folder, "out.png"), &photo().fliph()) <= most, "{input}");
    }
}

#[test]
fn sixteen_bits_and_jpeg_pass_through() {
    let folder = folder("type = 'uint16'\nformat = 'grey'", FLIP);
    let deep: DynamicImage = ImageBuffer::from_fn(9, 4, |x, y| Luma([(7001 * x + y) as u16])).into();
    folder.write("deep.png", encoded(&deep, ImageFormat::Png));
    folder.run("olc run p.toml -i deep.png -o out.png").succeeds();
    assert_eq!(written(&folder, "out.png"), deep.fliph());

    let folder = self::folder("", FLIP);
    folder.write("IN.JPG", encoded(&photo(), ImageFormat::Jpeg));
    folder.run("olc run p.toml -i IN.JPG -o out.jpeg").succeeds();
    assert_eq!(image::guess_format(&folder.read("out.jpeg")).unwrap(), ImageFormat::Jpeg);
    assert!(distance(&written(&folder, "out.jpeg"), &photo().fliph()) <= 12);
}

#[test]
fn parameters_are_numbers_and_each_output_has_its_file() {
    let stages = "[[parameters]]\nname = 'level'\ntype = 'uint8'
[[stages]]\nname = 'mask'\noperation = 'threshold'\nthreshold = 'level'
[[stages]]\nname = 'counts'\noperation = 'histogram'\nbins = 2
[[outputs]]\nname = 'mask'\n[[outputs]]\nname = 'counts'";
    let folder = folder("", stages);
    folder.run("olc run p.toml -i in.png -i level=99 -o mask.png -o counts=counts.npy").succeeds();
    let expected: Vec<u8> =
        photo().as_bytes().iter().map(|&value| if value > 99 { 255 } else { 0 }).collect();
    assert_eq!(written(&folder, "mask.png").as_bytes(), expected);
    assert_eq!(
        Tensor::load(folder.path("counts.npy")).unwrap().as_slice::<i32>().unwrap()[..2],
        [20 * 32, 28 * 32]
    );
    assert!(folder.run("olc run p.toml -i in.png -i level=300").err.contains("cannot hold"));
}

#[test]
fn a_bad_picture_or_file_name_is_named_and_nothing_is_written() {
    let jpeg = encoded(&photo(), ImageFormat::Jpeg);
    let png = encoded(&photo(), ImageFormat::Png);
    for (input, flags, words) in [
        (
            "width = 64\nheight = 64",
            "-i in.png -o out.png",
            "the picture is 48 by 32, but input \"image\" takes 64 by 64",
        ),
        ("", "-i short.jpg -o out.png", "short.jpg: the picture is damaged: it is cut short"),
        ("", "-i short.png -o out.png", "short.png: the picture is damaged"),
        ("", "-i text.png -o out.png", "text.png: it is not a PNG or a JPEG file"),
        ("", "-i in.png -o out.gif", "must end in .png, .jpg, .jpeg or .npy"),
        ("", "-i in.png -o in.png", "in.png"),
        ("format = 'rgba'", "-i in.png -o out.jpg", "has an alpha channel, which JPEG cannot hold"),
    ] {
        let folder = folder(input, FLIP);
        folder.write("short.jpg", &jpeg[..jpeg.len() - 40]);
        folder.write("short.png", &png[..png.len() / 2]);
        folder.write("text.png", "no picture");
        let before = folder.contents();
        let outcome = folder.run(&format!("olc run p.toml {flags}"));
        assert!(outcome.code != Some(0) && outcome.err.contains(words), "{outcome:?}");
        assert_eq!(folder.contents(), before);
    }
}

#[test]
fn init_writes_a_pipeline_whose_examples_all_work() {
    let folder = folder("", "");
    folder.run("olc init").succeeds();
    folder.run("olc run pipeline.toml -i in.png -o out.png").succeeds();
    assert_eq!(written(&folder, "out.png").height(), 213);

    let is_example = |line: &&str| line.len() > 1 && line.starts_with('#') && !line.starts_with("# ");
    let text = folder.text("pipeline.toml");
    let all: Vec<&str> = text.lines().map(|line| if is_example(&line) { &line[1..] } else { line }).collect();
    folder.write("pipeline.toml", all.join("\n"));
    folder.run("olc verify pipeline.toml").succeeds();

    assert!(folder.run("olc init").err.contains("exists already"));
    assert_eq!(folder.text("pipeline.toml"), all.join("\n"));
}

#[test]
fn the_report_shows_each_stage_with_its_picture_and_schedule() {
    const NAME: &str = "</script><b>";
    let stages = format!(
        "[[stages]]\nname = '{NAME}'\noperation = 'blur'\nschedule = {{ compute_at = 'root' }}\n{FLIP}"
    );
    let folder = folder("", &stages);
    folder.run("olc inspect p.toml -i in.png --html r.html").succeeds();
    let page = folder.text("r.html");
    assert!(!page.contains(NAME));
    let (_, rest) = page.split_once("type=\"application/json\">").unwrap();
    let data: Value = serde_json::from_str(rest.split_once('<').unwrap().0).unwrap();
    let stage = &data["stages"][0];
    assert_eq!([&stage["name"], &stage["asked"]], [&json!(NAME), &json!({"compute_at": "'root'"})]);
    assert_eq!(stage["chosen"]["compute_at"], "\"root\"");
    let previews = data["previews"].as_array().unwrap();
    assert_eq!(previews.iter().map(|preview| &preview["name"]).collect::<Vec<_>>(), ["image", NAME, "flip"]);
    for preview in previews {
        assert!(preview["whole"]["address"].as_str().unwrap().starts_with("data:image/png;base64,"));
        assert_eq!([&preview["width"], &preview["height"]], [48, 32]);
    }
}
