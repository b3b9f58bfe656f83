//! What a faulty pipeline is told, and where it is pointed to.

use olc_onnx::{ErrorKind, ImportOptions};

use crate::{import, import_with, pipeline};

#[track_caller]
fn error(text: &str) -> olc_image::Error {
    import_with(text, &ImportOptions::default()).err().unwrap_or_else(|| panic!("this is accepted:\n{text}"))
}

/// The text that a message underlines.
fn underlined(message: &str) -> String {
    let lines: Vec<&str> = message.lines().collect();
    let is_marker = |line: &&str| line.trim_start().starts_with('|') && line.contains('^');
    let Some(marker) = lines.iter().position(is_marker) else { return String::new() };
    lines[marker - 1]
        .chars()
        .zip(lines[marker].chars())
        .filter(|(_, mark)| *mark == '^')
        .map(|(own, _)| own)
        .collect()
}

/// Each row has a pipeline's stages, what is underlined, and words of the message.
#[track_caller]
fn check(input: &str, rows: &[(&str, &str, &str)]) {
    let faults = rows.iter().filter_map(|(stages, place, words)| {
        let message = error(&pipeline(input, stages)).message;
        (underlined(&message) != *place || !message.contains(words)).then_some(message)
    });
    let faults: Vec<String> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn a_message_shows_its_line_and_a_suggestion() {
    let expected = r#"stage "soft" (blur) has no key "sigm"
 --> p.toml:7:1
  |
7 | sigm = 2
  | ^^^^
  help: did you mean "sigma"?"#;
    assert_eq!(error(&pipeline("", "name = 'soft'\noperation = 'blur'\nsigm = 2")).message, expected);
}

#[test]
fn stages_that_do_not_fit_show_both_shapes() {
    let stages = "name = 'half'\noperation = 'resize'\nscale = 0.5 --- name = 'sum'\noperation = 'expression'\nformula = 'image + half'";
    let expected = r#"stage "sum" (expression) cannot combine "image" (uint8 rgb, 64 by 48) with "half" (uint8 rgb, 32 by 24), whose sizes must be the same
  --> p.toml:13:20
   |
 3 | name = 'image'
   |        ------- uint8 rgb, 64 by 48
...
 7 | name = 'half'
   |        ------ uint8 rgb, 32 by 24
...
13 | formula = 'image + half'
   |                    ^^^^"#;
    assert_eq!(error(&pipeline("name = 'image'\nwidth = 64\nheight = 48", stages)).message, expected);
}

#[test]
fn keys_and_names() {
    check(
        "width = 64\nheight = 48",
        &[
            ("operation = 'blurr'", "'blurr'", "did you mean \"blur\"?"),
            ("operation = 'rotate'", "'rotate'", "the operations are \"blur\", \"sharpen\""),
            ("operaton = 'blur'", "[[stages]]", "did you mean \"operation\"?"),
            ("operation = blur", "blur", "not valid TOML"),
            ("op = 'blur'\nborder = 'miror'", "'miror'", "did you mean \"mirror\"?"),
            ("op = 'blur'\nsize = 2.5", "2.5", "needs a whole number from 1 to 4095"),
            ("op = 'blur'\nsize = 4", "4", "needs an odd size for a Gaussian, not 4"),
            ("op = 'blur'\nsize = 3\nSize = 5", "Size", "has the key \"size\" twice"),
            ("op = 'blur'\nsize = 3\nradius = 5", "5", "takes \"size\" or \"radius\", but not both"),
            ("op = 'blur'\nmethod = 'box'\nsigma = 2", "sigma", "has no use for \"sigma\" here"),
            ("op = 'blur'\nsigma = 0", "0", "needs a sigma above 0"),
            (
                "op = 'blur'\nsigma = 'spread'",
                "'spread'",
                "names \"spread\", which is no input, parameter or stage",
            ),
            ("op = 'blur'\nsigma = 's'\n[[parameters]]\nname = 's'", "[[stages]]", "needs the key \"size\""),
            ("op = 'blur'\nfill = 300", "300", "which uint8 cannot hold"),
            ("op = 'blur'\nfill = [1, 2]", "[1, 2]", "one for each of 3 channels"),
            ("op = 'blur'\ninput = 'imgae'", "'imgae'", "did you mean \"image\"?"),
            ("op = 'blur'\ninput = 'next' --- op = 'flip'\nname = 'next'", "'next'", "before it is made"),
            ("op = 'blur'\ninputs = ['image', 'image']", "['image', 'image']", "reads one image, not 2"),
            ("op = 'blur'\nname = 'image'", "'image'", "the name \"image\" is used twice"),
            ("op = 'blur'\noutputs = ['blur']", "outputs", "must stand above all tables"),
            ("op = 'blur'\n[[outputs]]\nname = 'blurr'", "'blurr'", "did you mean \"blur\"?"),
            ("op = 'blur'\n[target]\ndevice = 'cuda'", "'cuda'", "the only device is \"cpu\""),
        ],
    );
    for (input, place, words) in [
        ("format = 'nv21'", "'nv21'", "did you mean \"nv12\"?"),
        ("format = 'nv12'\nwidth = 5", "5", "needs an even width for nv12, not 5"),
        ("format = 'rgb'\nchannels = 4", "4", "is rgb, which has 3 channels"),
        ("width = '9..3'", "'9..3'", "a range such as"),
        ("width = 10\npitch = 29", "[[inputs]]", "at least its row's 30 values, not 29"),
        ("range = 'full'", "range", "has no use for \"range\""),
    ] {
        check(input, &[("op = 'flip'", place, words)]);
    }
    assert!(error("version = 2\nfuture = 1").message.contains("needs a later olc"));
    assert!(error("version = 1").message.contains("has no input"));
    assert!(error("version = 1\n[input]").message.contains("has no stages"));
}

#[test]
fn operations() {
    check(
        "width = 64\nheight = 48",
        &[
            ("op = 'convolve'\nkernel = [[1, 2], [3]]", "[3]", "all rows must be like the first"),
            ("op = 'convolve'\nkernel = [1]\ndivisor = 0", "0", "cannot divide by 0"),
            ("op = 'convolve'", "[[stages]]", "needs the key \"kernel\""),
            (
                "op = 'crop'\nx = 60\nwidth = 5",
                "[[stages]]",
                "cannot cut 5 by 48 pixels at (60, 0) out of uint8 rgb, 64 by 48",
            ),
            ("op = 'resize'", "[[stages]]", "needs a new size"),
            (
                "op = 'resize'\nscale = 2\nlike = 'opencv'\nantialias = true",
                "true",
                "cannot resize like opencv with antialiasing",
            ),
            ("op = 'warp'\nmatrix = [[1, 2, 0], [2, 4, 0]]", "[[1, 2, 0], [2, 4, 0]]", "has no inverse"),
            ("op = 'lut'\ntable = [0, 0.5]", "[0, 0.5]", "has 0.5 in \"table\""),
            ("op = 'normalise'\nmean = 123.7", "123.7", "add `scale = 1`"),
            (
                "op = 'expression'\nformula = 'image / 2'\ntype = 'f32' --- op = 'normalise'",
                "[[stages]]",
                "which value is white",
            ),
            ("op = 'color-convert'\nto = 'nv12' --- op = 'normalise'", "[[stages]]", "is still nv12"),
            ("op = 'model'\nfile = 'absent.onnx'", "'absent.onnx'", "absent.onnx: cannot be read"),
        ],
    );
}

#[test]
fn formulas() {
    let rows = [
        ("imag + 1", "imag", "did you mean \"image\"?"),
        ("clmap(image, 0, 9)", "clmap", "did you mean \"clamp\"?"),
        ("clamp(image, 0)", "clamp", "write clamp(a, low, high)"),
        ("image ^ 2", "^", "write a ** b"),
        ("image * * 2", "*", "needs a value in its formula"),
        ("2 image", "image", "needs an operator"),
        ("0 < image < 9", "<", "write a < b and b < c"),
        ("1.2.3", "1.2.3", "which is no number"),
        ("image(x)", "image", "with the wrong coordinates"),
        ("image[3]", "image", "reads channel 3 of \"image\", which is uint8 rgb"),
        ("image.a", "image.a", "reads the channel \"a\""),
        ("sqrt(image) & 1", "&", "needs whole numbers"),
        ("image << x", "<<", "a constant count"),
        ("a = image; a(x, y)", "a", "make it a stage"),
        ("cast(image, 8)", "cast", "needs a type and a value"),
    ];
    for (formula, place, words) in rows {
        check("", &[(&format!("op = 'expression'\nformula = '{formula}'"), place, words)]);
    }
    check("name = 'c'", &[("op = 'expression'\nformula = 'c * 2'", "c", "where that is a coordinate")]);
    check("", &[("op = 'expression'\nformula = ['image', '0']", "image", "say which channel")]);
    let windows =
        pipeline("", "op = 'expression'\nformula = '''\na = 1\na + imag\n'''").replace('\n', "\r\n");
    assert_eq!(underlined(&error(&windows).message), "imag");
}

#[test]
fn schedules() {
    let rows = [
        ("tiles = { x = 8 }", "tiles", "did you mean \"tile\"?"),
        ("tile = [8, 8]", "[8, 8]", "as in { x = 256, y = 32 }"),
        ("tile = { z = 8 }", "z", "the axes are \"x\", \"y\", \"c\" and \"frame\""),
        ("parallel = 'frame'", "'frame'", "which \"a\" does not have"),
        ("reorder = ['x', 'X']", "'X'", "names the axis \"x\" twice"),
        ("vectorize = ['x', 'y']", "['x', 'y']", "along one axis"),
        ("compute_at = 'sharpp.y'", "'sharpp.y'", "did you mean \"sharp\"?"),
        ("compute_at = 'sharp.z'", "'sharp.z'", "which is no axis"),
        ("compute_at = 'other'", "'other'", "which does not read \"a\""),
        ("store_at = 'root'", "[stages.schedule]", "needs the key \"compute_at\""),
        ("compute_at = 'root'\nstore_at = 'sharp'", "'sharp'", "cannot be kept inside"),
    ];
    for (schedule, place, words) in rows {
        let others = "name = 'sharp'\nop = 'sharpen' --- name = 'other'\nop = 'flip'\ninput = 'image'";
        check(
            "",
            &[(
                &format!("name = 'a'\nop = 'blur'\n[stages.schedule]\n{schedule} --- {others}"),
                place,
                words,
            )],
        );
    }
}

#[test]
fn limits_hold_to_their_last_value() {
    let row = |count: usize| format!("{:?}", (0..count).map(|n| n % 7).collect::<Vec<_>>());
    let limits: [(usize, &dyn Fn(usize) -> String); 12] = [
        (1000, &|n| vec!["op = 'flip'"; n].join("---")),
        (65536, &|n| format!("op = 'resize'\nwidth = {n}\nheight = 1")),
        (65536, &|n| format!("op = 'pad'\nleft = {}", n - 8)),
        (4095, &|n| format!("op = 'dilate'\nsize = {n}")),
        (255, &|n| format!("op = 'blur'\nradius = {n}")),
        (511, &|n| format!("op = 'convolve'\nkernel_x = {}", row(n))),
        (63, &|n| format!("op = 'convolve'\nkernel = [{0}, {0}]", row(n))),
        (21, &|n| format!("op = 'erode'\nshape = 'disc'\nsize = {n}")),
        (65536, &|n| format!("op = 'lut'\ntable = {}", row(n))),
        (16, &|n| format!("op = 'expression'\nformula = {:?}", vec!["x"; n])),
        (500, &|n| format!("op = 'expression'\nformula = '{}'", vec!["image"; n].join(" + "))),
        (50, &|n| format!("op = 'expression'\nformula = '{}x{}'", "(".repeat(n), ")".repeat(n))),
    ];
    for (limit, stages) in limits {
        import(&pipeline("width = 8\nheight = 8", &stages(limit)));
        let refusal = error(&pipeline("width = 8\nheight = 8", &stages(limit + 1)));
        assert!(refusal.kind != ErrorKind::Usage && refusal.message.len() < 2000, "{refusal}");
    }
}

#[test]
fn what_only_looks_right_is_explained() {
    for (stage, words) in [
        ("operation = 'resize'\nsize = [4, 4]", "\"width\", \"height\""),
        ("operation = 'blur'\nborder = 'reflect'", "\"mirror\""),
        ("operation =\u{a0}'blur'", "U+00A0"),
        ("operation = “blur”", "U+201C"),
        ("operation = 'flip'\n[[parameters]]\nname = 'image.width'", "another has that name"),
        ("operation = 'threshold'\nthreshold = 'image[0][0]'", "\"image[0]\""),
    ] {
        let message = error(&pipeline("pitch = 'open'", stage)).message;
        assert!(message.contains(words), "{message}");
    }
}
