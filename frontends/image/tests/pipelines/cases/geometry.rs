//! The operations that move pixels.

use olc_ir::DType;

use super::Case;
use super::draw::Draw;
use super::picture::Picture;

pub fn crop(draw: &mut Draw) -> Case {
    let [left, top] = [draw.rng.usize(..5), draw.rng.usize(..4)];
    let [width, height] = [draw.rng.usize(3..20), draw.rng.usize(1..6)];
    let form = draw.number % 4;
    let keys = match form {
        0 => format!("centre = true\nwidth = {width}\nheight = {height}"),
        1 => format!("x = {left}\ny = {top}"),
        2 => format!("x = {left}\ny = {top}\nwidth = {width}\nheight = {height}"),
        _ => {
            draw.parameter(DType::I32, &[2], &[left as f64, top as f64]);
            format!("x = 'p0[0]'\ny = 'p0[1]'\nwidth = {width}\nheight = {height}")
        }
    };
    let case = Case::new(format!("operation = 'crop'\n{keys}"), draw.source.dtype, move |image| {
        let middle = |spare: usize| (spare as f64 / 2.0).round_ties_even() as usize;
        let [left, top] = if form == 0 {
            [middle(image.width - width), middle(image.height - height)]
        } else {
            [left, top]
        };
        let [width, height] =
            if form == 1 { [image.width - left, image.height - top] } else { [width, height] };
        Picture::new([width, height, image.channels], |x, y, c| image.at(x + left as i64, y + top as i64, c))
    });
    Case { least: [left + width, top + height], ..case.nearest() }
}

pub fn pad(draw: &mut Draw) -> Case {
    let [left, right, all] = [0; 3].map(|_| draw.pick(&[0, 1, 2, 4, 9]));
    let multiple = draw.pick(&[1, 1, 8]);
    let (border, border_keys) = draw.border();
    let stage = format!(
        "operation = 'pad'\nsize = {all}\nleft = {left}\nright = {right}\nmultiple = {multiple}\n{border_keys}"
    );
    let case = Case::new(stage, draw.source.dtype, move |image| {
        let [width, height] =
            [image.width + left + right, image.height + 2 * all].map(|side| side.next_multiple_of(multiple));
        Picture::new([width, height, image.channels], |x, y, c| {
            image.beyond(x - left as i64, y - all as i64, c, &border)
        })
    });
    case.nearest()
}

pub fn flip(draw: &mut Draw) -> Case {
    let direction = ["horizontal", "vertical", "both", "diagonal"][draw.number % 4];
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let case = Case::new(
        format!("operation = 'flip'\ndirection = '{direction}'\n{type_key}"),
        dtype,
        move |image| {
            let [right, bottom] = [image.width as i64 - 1, image.height as i64 - 1];
            match direction {
                "horizontal" => image.like(|x, y, c| image.at(right - x, y, c)),
                "vertical" => image.like(|x, y, c| image.at(x, bottom - y, c)),
                "both" => image.like(|x, y, c| image.at(right - x, bottom - y, c)),
                _ => Picture::new([image.height, image.width, image.channels], |x, y, c| image.at(y, x, c)),
            }
        },
    );
    case.nearest()
}

pub fn warp(draw: &mut Draw) -> Case {
    let (sine, cosine) = draw.real(-3.0, 3.0).sin_cos();
    let [stretch, shear] = [draw.real(0.5, 2.0), draw.real(-0.2, 0.2)];
    let matrix = [cosine * stretch, shear - sine, draw.real(-9.0, 30.0), sine, cosine, draw.real(-9.0, 9.0)];
    let matrix_key = draw.numbers(DType::F64, &[2, 3], &matrix);
    let is_inverse = draw.one_in(2);
    let method = draw.pick(&["bilinear", "bilinear", "nearest"]);
    let size = draw.one_in(2).then(|| [draw.rng.usize(1..40), draw.rng.usize(1..12)]);
    let size_keys =
        size.map_or(String::new(), |[width, height]| format!("width = {width}\nheight = {height}\n"));
    let (border, border_keys) = draw.border();
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let stage = format!(
        "operation = 'affine-warp'\nmatrix = {matrix_key}\ninverse = {is_inverse}\nmethod = '{method}'\n{size_keys}{border_keys}{type_key}"
    );
    Case::new(stage, dtype, move |image| {
        let [a, b, c, d, e, f] = matrix;
        let [width, height] = size.unwrap_or([image.width, image.height]);
        Picture::new([width, height, image.channels], |x, y, channel| {
            let [x, y] = [x as f64, y as f64];
            let [u, v] = match is_inverse {
                true => [a * x + b * y + c, d * x + e * y + f],
                false => {
                    [(x - c) * e - (y - f) * b, (y - f) * a - (x - c) * d].map(|part| part / (a * e - b * d))
                }
            };
            let pixel = |u: f64, v: f64| image.beyond(u as i64, v as i64, channel, &border);
            if method == "nearest" {
                return pixel(u.round(), v.round());
            }
            let corners =
                [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]].map(|[i, j]| [u.floor() + i, v.floor() + j]);
            corners.iter().map(|&[i, j]| pixel(i, j) * (1.0 - (u - i).abs()) * (1.0 - (v - j).abs())).sum()
        })
    })
}
