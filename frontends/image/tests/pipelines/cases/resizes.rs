//! Resizes, as products with a matrix for each axis.

use olc_ir::DType;

use super::Case;
use super::draw::Draw;
use super::picture::{Border, Picture};

/// What the manual allows a `float32` that is resized from bytes.
const FROM_BYTES: f64 = 0.05;

#[derive(Clone, Copy)]
struct Method {
    name: &'static str,
    antialias: bool,
    slope: f64,
}

impl Method {
    fn draw(draw: &mut Draw) -> (Self, String) {
        let methods =
            [("bilinear", false), ("bicubic", true), ("area", false), ("bicubic", false), ("bilinear", true)];
        let (name, antialias) =
            if draw.one_in(6) { ("nearest", false) } else { methods[draw.number % methods.len()] };
        let mut keys = format!("method = '{name}'\nantialias = {antialias}\n");
        let mut slope = -0.5;
        if name == "bicubic" && draw.one_in(2) {
            slope = draw.pick(&[-0.75, -1.0, -0.3]);
            keys += &format!("cubic = {slope}\n");
        }
        (Self { name, antialias, slope }, keys)
    }

    fn curve(self, distance: f64) -> f64 {
        let a = self.slope;
        match distance.abs() {
            t if self.name == "bilinear" => (1.0 - t).max(0.0),
            t if t < 1.0 => (a + 2.0) * t.powi(3) - (a + 3.0) * t * t + 1.0,
            t if t < 2.0 => a * (t.powi(3) - 5.0 * t * t + 8.0 * t - 4.0),
            _ => 0.0,
        }
    }

    /// The weight of each of `old` pixels in pixel `position` of `new`.
    fn weights(self, position: usize, old: usize, new: usize) -> Vec<f64> {
        let step = old as f64 / new as f64;
        let centre = (position as f64 + 0.5) * step;
        let mut weights = vec![0.0; old];
        match self.name {
            "nearest" => weights[(2 * position + 1) * old / (2 * new)] = 1.0,
            // Both images are cut into `old * new` equal slivers.
            "area" => (position * old..(position + 1) * old).for_each(|sliver| weights[sliver / new] += 1.0),
            _ if self.antialias => {
                (0..old).for_each(|pixel| {
                    weights[pixel] = self.curve((pixel as f64 + 0.5 - centre) / step.max(1.0))
                });
            }
            _ => {
                for pixel in -3..old as i64 + 3 {
                    weights[pixel.clamp(0, old as i64 - 1) as usize] +=
                        self.curve(pixel as f64 + 0.5 - centre);
                }
            }
        }
        let total: f64 = weights.iter().sum();
        weights.iter().map(|weight| weight / total).collect()
    }

    fn resized(self, image: &Picture, [width, height]: [usize; 2]) -> Picture {
        let matrix = |old, new| (0..new).map(|position| self.weights(position, old, new)).collect::<Vec<_>>();
        let [columns, rows] = [matrix(image.width, width), matrix(image.height, height)];
        let narrow = Picture::new([width, image.height, image.channels], |x, y, c| {
            (0..).zip(&columns[x as usize]).map(|(old, weight)| weight * image.at(old, y, c)).sum()
        });
        Picture::new([width, height, image.channels], |x, y, c| {
            (0..).zip(&rows[y as usize]).map(|(old, weight)| weight * narrow.at(x, old, c)).sum()
        })
    }
}

/// `side * new / old`, rounded, and at least 1.
fn scaled(side: usize, new: usize, old: usize) -> usize {
    (((side * new) as f64 / old as f64).round() as usize).max(1)
}

fn with_tolerance(case: Case, source: DType) -> Case {
    let is_from_bytes = source == DType::U8 && case.dtype == DType::F32;
    Case { float_tolerance: if is_from_bytes { FROM_BYTES } else { 0.0 }, ..case }
}

pub fn resize(draw: &mut Draw) -> Case {
    let (method, keys) = Method::draw(draw);
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let [width, height] = [draw.pick(&[1, 2, 3, 7, 24, 45]), draw.pick(&[1, 2, 5, 19])];
    let form = draw.rng.u8(..9);
    let size_keys = match form {
        0 => format!("width = {}", width.min(7)),
        1 => format!("height = {}", height.min(2)),
        2 => "shorter = 3".into(),
        3 => "scale = 0.5".into(),
        4 => "scale = 2".into(),
        _ => format!("width = {width}\nheight = {height}"),
    };
    let case =
        Case::new(format!("operation = 'resize'\n{size_keys}\n{keys}{type_key}"), dtype, move |image| {
            let old = [image.width, image.height];
            let size = match form {
                0 => old.map(|side| scaled(side, width.min(7), image.width)),
                1 => old.map(|side| scaled(side, height.min(2), image.height)),
                2 => old.map(|side| side * 3 / image.width.min(image.height)),
                3 => old.map(|side| scaled(side, 1, 2)),
                4 => old.map(|side| side * 2),
                _ => [width, height],
            };
            method.resized(image, size)
        });
    with_tolerance(case, draw.source.dtype)
}

pub fn letterbox(draw: &mut Draw) -> Case {
    let (method, keys) = Method::draw(draw);
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let [width, height] = [draw.pick(&[1, 8, 21, 40]), draw.pick(&[1, 8, 13])];
    let fill = draw.pixel(dtype);
    let fill_key = draw.numbers(dtype, &[fill.len()], &fill);
    let (align, share) = draw.pick(&[("centre", 1), ("centre", 1), ("top-left", 0)]);
    let stage = format!(
        "operation = 'letterbox'\nwidth = {width}\nheight = {height}\nfill = {fill_key}\nalign = '{align}'\n{keys}{type_key}"
    );
    let case = Case::new(stage, dtype, move |image| {
        let is_wide = image.width * height > image.height * width;
        let size = match is_wide {
            true => [width, scaled(image.height, width, image.width)],
            false => [scaled(image.width, height, image.height), height],
        };
        let inner = method.resized(image, size);
        let [left, top] = [width - size[0], height - size[1]].map(|spare| (spare * share / 2) as i64);
        let bars = Border::Constant(fill.clone());
        Picture::new([width, height, image.channels], |x, y, c| inner.beyond(x - left, y - top, c, &bars))
    });
    with_tolerance(case, draw.source.dtype)
}
