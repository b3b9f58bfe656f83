//! Formulas, each beside the same in Rust.

use olc_ir::DType;

use super::Case;
use super::draw::Draw;
use super::picture::{Border, Picture};

/// What a formula may read at one element.
struct At<'a> {
    image: &'a Picture,
    border: &'a Border,
    x: f64,
    y: f64,
    c: usize,
    white: f64,
}

impl At<'_> {
    fn pixel(&self, x: f64, y: f64, channel: usize) -> f64 {
        self.image.beyond((x + 0.5).floor() as i64, (y + 0.5).floor() as i64, channel, self.border)
    }

    fn beside(&self, right: f64, down: f64) -> f64 {
        self.pixel(self.x + right, self.y + down, self.c)
    }

    fn own(&self) -> f64 {
        self.beside(0.0, 0.0)
    }

    fn right(&self) -> f64 {
        self.beside(1.0, 0.0)
    }
}

const GAIN: f64 = 0.75;
const TINTS: [f64; 5] = [0.5, 0.25, 1.0, 0.125, 2.0];

type Row = (&'static str, fn(&At) -> f64);

/// `W` stands for white. `p0` is [`GAIN`], and `p1` is [`TINTS`].
const FORMULAS: &[Row] = &[
    ("(image(x - 1, y) + 2 * image + image(x + 1, y)) / 4", |at| {
        (at.beside(-1.0, 0.0) + 2.0 * at.own() + at.right()) / 4.0
    }),
    ("abs(image(x, y + 2) - image(x - 6, y)) / 3", |at| {
        (at.beside(0.0, 2.0) - at.beside(-6.0, 0.0)).abs() / 3.0
    }),
    ("lerp(image, image(x + 1, y), 0.3) * p0", |at| (0.7 * at.own() + 0.3 * at.right()) * GAIN),
    ("select(image > image(x + 1, y) and x != 2, W - image, 0)", |at| {
        if at.own() > at.right() && at.x != 2.0 { at.white - at.own() } else { 0.0 }
    }),
    ("clamp(1.5 * image(x, y - 1) - W / 5, W / 10, W / 2)", |at| {
        (1.5 * at.beside(0.0, -1.0) - at.white / 5.0).clamp(at.white / 10.0, at.white / 2.0)
    }),
    ("image * image(x + 1, y) / W", |at| at.own() * at.right() / at.white),
    ("image(width - 1 - 2 * x, y // 2 - 3)", |at| {
        at.pixel(at.image.width as f64 - 1.0 - 2.0 * at.x, (at.y / 2.0).floor() - 3.0, at.c)
    }),
    ("image(x * y - 7, y + (image > W / 2 ? 2.25 : -1.5))", |at| {
        at.pixel(at.x * at.y - 7.0, at.y + if at.own() > at.white / 2.0 { 2.25 } else { -1.5 }, at.c)
    }),
    ("a = abs(image(x + 1, y)) / W; W * (sqrt(a) + a ** 2.2 + exp(-a)) / 4", |at| {
        let a = at.right().abs() / at.white;
        at.white * (a.sqrt() + a.powf(2.2) + (-a).exp()) / 4.0
    }),
    ("image(x, y + 1, channels - 1 - c) * p1[c]", |at| {
        at.pixel(at.x, at.y + 1.0, at.image.channels - 1 - at.c) * TINTS[at.c]
    }),
    (
        "(x - 9) % 5 + (y - 4) // 3 + ceil(x / 3) + trunc((2 - x) / 4) + round(-y / 2) + image(x + 1, y) / 2",
        |at| {
            let At { x, y, .. } = *at;
            let rounded = (x / 3.0).ceil() + ((2.0 - x) / 4.0).trunc() + (0.5 - y / 2.0).floor();
            (x - 9.0).rem_euclid(5.0) + ((y - 4.0) / 3.0).floor() + rounded + at.right() / 2.0
        },
    ),
    ("b = cast(uint8, image(x + 1, y)); xor(b >> 2, (b & 12) | 1) + (not b < 7 or y == 0)", |at| {
        let b = at.right().round() as u8;
        f64::from((b >> 2) ^ ((b & 12) | 1)) + f64::from(b >= 7 || at.y == 0.0)
    }),
    ("max(image, image(x + 1, y), image(x, y + 1)) / 2 - min(image, W / 3) + atan2(y - 2, x - 3)", |at| {
        let greatest = at.own().max(at.right()).max(at.beside(0.0, 1.0));
        greatest / 2.0 - at.own().min(at.white / 3.0) + (at.y - 2.0).atan2(at.x - 3.0)
    }),
    (
        "hypot(image(x + 1, y), image) * (sin(x) * cos(y) + tanh(p0) + log(height) + tan(0.5) + atan(c)) / 9",
        |at| {
            let sum = at.x.sin() * at.y.cos()
                + GAIN.tanh()
                + (at.image.height as f64).ln()
                + 0.5f64.tan()
                + (at.c as f64).atan();
            at.right().hypot(at.own()) * sum / 9.0
        },
    ),
];

pub fn expression(draw: &mut Draw) -> Case {
    draw.parameter(DType::F32, &[], &[GAIN]);
    draw.parameter(DType::F32, &[TINTS.len()], &TINTS);
    let (border, border_keys) = draw.border();
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let white = draw.source.white;
    let channels = draw.source.channels;
    // The rows come round at another pace than the types and the borders.
    let first = draw.number + draw.number / FORMULAS.len();
    let count = if channels < 4 && draw.one_in(3) { channels } else { 1 };
    let rows: Vec<Row> = (first..first + count).map(|row| FORMULAS[row % FORMULAS.len()]).collect();
    let texts: Vec<String> = rows.iter().map(|(text, _)| text.replace('W', &white.to_string())).collect();
    let stage = format!("operation = 'expression'\nformula = {texts:?}\n{border_keys}{type_key}");
    let case = Case::new(stage, dtype, move |image| {
        image.like(|x, y, c| {
            rows[c % count].1(&At { image, border: &border, x: x as f64, y: y as f64, c, white })
        })
    });
    Case { gain: 4.0, ..case }
}
