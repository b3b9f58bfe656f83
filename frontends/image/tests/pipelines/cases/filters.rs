//! The operations over windows.

use olc_ir::DType;

use super::Case;
use super::draw::Draw;

type Kernel = Vec<Vec<f64>>;

fn outer(down: &[f64], across: &[f64]) -> Kernel {
    down.iter().map(|a| across.iter().map(|b| a * b).collect()).collect()
}

fn normalised(weights: Vec<f64>) -> Vec<f64> {
    weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect()
}

fn bell(size: i64, sigma: f64) -> Vec<f64> {
    normalised((-size / 2..=size / 2).map(|n| (-((n * n) as f64) / (2.0 * sigma * sigma)).exp()).collect())
}

fn gaussian(draw: &mut Draw) -> (Kernel, String) {
    let [width, height] = [draw.pick(&[1, 3, 5, 7, 11, 13, 25]), draw.pick(&[1, 3, 5, 9, 15])];
    let sigma = draw.real(0.3, 4.0);
    let by_size = |size: i64| match size {
        1 => vec![1.0],
        3 => vec![0.25, 0.5, 0.25],
        5 => vec![0.0625, 0.25, 0.375, 0.25, 0.0625],
        7 => vec![0.03125, 0.109375, 0.21875, 0.28125, 0.21875, 0.109375, 0.03125],
        9 => normalised(vec![4.0, 13.0, 30.0, 51.0, 60.0, 51.0, 30.0, 13.0, 4.0]),
        _ => bell(size, 0.15 * size as f64 + 0.35),
    };
    match draw.rng.u8(..3) {
        0 => (outer(&by_size(height), &by_size(width)), format!("size = [{width}, {height}]\n")),
        1 => {
            let weights = bell(2 * (3.0 * sigma).ceil() as i64 + 1, sigma);
            (outer(&weights, &weights), format!("sigma = {sigma}\n"))
        }
        _ => {
            let keys = format!(
                "radius = [{}, {}]\nsigma = {}\n",
                width / 2,
                height / 2,
                draw.numbers(DType::F32, &[], &[sigma])
            );
            (outer(&bell(height, sigma), &bell(width, sigma)), keys)
        }
    }
}

/// A window that is written out, that climbs a ladder, or that is worked out in blocks.
fn window(draw: &mut Draw) -> [i64; 2] {
    let mut size = [draw.pick(&[1, 2, 3, 5, 11, 12, 31]), draw.pick(&[1, 3, 4, 7, 13])];
    if draw.one_in(3) {
        size = [draw.pick(&[47, 104, 130, 255, 700, 1001]), draw.pick(&[1, 2, 3])];
        draw.longest = 24;
    }
    size.rotate_left(draw.rng.usize(..2));
    size
}

fn blur(draw: &mut Draw, (kernel, keys): (Kernel, String)) -> Case {
    let (border, border_keys) = draw.border();
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    Case::new(format!("operation = 'blur'\n{keys}{border_keys}{type_key}"), dtype, move |image| {
        image.correlated(&kernel, &border)
    })
}

pub fn gaussian_blur(draw: &mut Draw) -> Case {
    let kernel = gaussian(draw);
    blur(draw, kernel)
}

pub fn box_blur(draw: &mut Draw) -> Case {
    let [width, height] = window(draw);
    let kernel = vec![vec![1.0 / (width * height) as f64; width as usize]; height as usize];
    blur(draw, (kernel, format!("method = 'box'\nsize = [{width}, {height}]\n")))
}

pub fn sharpen(draw: &mut Draw) -> Case {
    let (kernel, keys) = gaussian(draw);
    let (border, border_keys) = draw.border();
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let amount = draw.pick(&[1.0, 1.0, 0.5, 2.0, 0.7f32.into(), 7.25]);
    let amount_key = draw.numbers(DType::F32, &[], &[amount]);
    let stage = format!("operation = 'sharpen'\namount = {amount_key}\n{keys}{border_keys}{type_key}");
    let case = Case::new(stage, dtype, move |image| {
        let blurred = image.correlated(&kernel, &border);
        image.like(|x, y, c| (1.0 + amount) * image.at(x, y, c) - amount * blurred.at(x, y, c))
    });
    Case { gain: 1.0 + amount, ..case }
}

pub fn convolve(draw: &mut Draw) -> Case {
    let [width, height] = [draw.pick(&[1, 2, 3, 3, 5, 9, 14]), draw.pick(&[1, 3, 3, 4, 8])];
    let is_whole = draw.one_in(2);
    let mut weights = |count: usize| -> Vec<f64> {
        let weight =
            |_| if is_whole { draw.rng.i8(-3..=4).into() } else { draw.real(-0.5, 1.0) / count as f64 };
        (0..count).map(weight).collect()
    };
    let [down, across, dense] = [height, width, width * height].map(&mut weights);
    let (kernel, keys) = match draw.rng.u8(..3) {
        0 => {
            let keys = [&across, &down].map(|weights| draw.numbers(DType::F64, &[weights.len()], weights));
            (outer(&down, &across), format!("kernel_x = {}\nkernel_y = {}\n", keys[0], keys[1]))
        }
        form => {
            let kernel =
                if form == 1 { outer(&down, &across) } else { dense.chunks(width).map(Vec::from).collect() };
            let keys = format!("kernel = {}\n", draw.numbers(DType::F64, &[height, width], &kernel.concat()));
            (kernel, keys)
        }
    };
    let divisor = draw.pick(&[1.0, 1.0, 16.0, 9.0, -2.5]);
    let offset = draw.pick(&[0.0, 0.0, 128.0, -0.25]);
    let [divisor_key, offset_key] = [divisor, offset].map(|number| draw.numbers(DType::F32, &[], &[number]));
    let (border, border_keys) = draw.border();
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let gain = kernel.concat().iter().map(|weight| (weight / divisor).abs()).sum();
    let stage = format!(
        "operation = 'convolve'\n{keys}divisor = {divisor_key}\noffset = {offset_key}\n{border_keys}{type_key}"
    );
    let case = Case::new(stage, dtype, move |image| {
        let sums = image.correlated(&kernel, &border);
        image.like(|x, y, c| sums.at(x, y, c) / divisor + offset)
    });
    Case { gain, ..case }
}

pub fn edge_detect(draw: &mut Draw) -> Case {
    let (method, smooth) =
        draw.pick(&[("sobel", [1.0, 2.0, 1.0]), ("scharr", [3.0, 10.0, 3.0]), ("prewitt", [1.0; 3])]);
    let gradient = draw.pick(&["magnitude", "magnitude", "sum", "x", "y"]);
    let scale = draw.pick(&[1.0, 1.0, 0.125, 0.1f32.into()]);
    let scale_key = draw.numbers(DType::F32, &[], &[scale]);
    let (border, border_keys) = draw.border();
    let (dtype, type_key) = draw.result_type(match draw.source.dtype {
        DType::U8 if gradient.len() == 1 => DType::I16,
        DType::U16 | DType::I16 if gradient.len() == 1 => DType::I32,
        own => own,
    });
    let stage = format!(
        "operation = 'edge-detect'\nmethod = '{method}'\ngradient = '{gradient}'\nscale = {scale_key}\n{border_keys}{type_key}"
    );
    let case = Case::new(stage, dtype, move |image| {
        let step = [-1.0, 0.0, 1.0];
        let [dx, dy] =
            [outer(&smooth, &step), outer(&step, &smooth)].map(|kernel| image.correlated(&kernel, &border));
        image.like(|x, y, c| {
            let [dx, dy] = [dx.at(x, y, c), dy.at(x, y, c)];
            scale
                * match gradient {
                    "x" => dx,
                    "y" => dy,
                    "sum" => dx.abs() + dy.abs(),
                    _ => dx.hypot(dy),
                }
        })
    });
    Case { gain: 16.0 * scale, ..case }
}

/// OpenCV's ellipse of 7 by 5.
const ELLIPSE: [[u8; 7]; 5] = [[0, 0, 0, 1, 0, 0, 0], [1; 7], [1; 7], [1; 7], [0, 0, 0, 1, 0, 0, 0]];

pub fn morphology(draw: &mut Draw) -> Case {
    let (mask, keys): (Vec<Vec<u8>>, String) = match draw.rng.u8(..6) {
        0 => (ELLIPSE.map(Vec::from).into(), "shape = 'ellipse'\nsize = [7, 5]\n".into()),
        1 => (vec![vec![0, 1, 0], vec![1, 1, 1], vec![0, 1, 0]], "shape = 'cross'\n".into()),
        2 => (vec![vec![1, 0, 0, 1], vec![0, 0, 0, 1]], "kernel = [[1, 0, 0, 1], [0, 0, 0, 1]]\n".into()),
        _ => {
            let [width, height] = window(draw);
            (vec![vec![1; width as usize]; height as usize], format!("size = [{width}, {height}]\n"))
        }
    };
    let (operation, extreme) = draw.pick(&[("dilate", f64::max as fn(f64, f64) -> f64), ("erode", f64::min)]);
    let (border, border_keys) = draw.border();
    let size = [mask[0].len() as i64, mask.len() as i64];
    let counts = mask.concat();
    let case = Case::new(
        format!("operation = '{operation}'\n{keys}{border_keys}"),
        draw.source.dtype,
        move |image| {
            image.like(|x, y, c| {
                let values = image.window([x, y], c, size, &border).into_iter().zip(&counts);
                values.filter(|(_, counts)| **counts == 1).map(|(value, _)| value).reduce(extreme).unwrap()
            })
        },
    );
    case.nearest()
}

pub fn median(draw: &mut Draw) -> Case {
    let size = draw.pick(&[[3, 3], [3, 3], [3, 3], [1, 1], [7, 1], [1, 3], [3, 5], [5, 5]]);
    // The greatest window takes long to compile, and so has one case.
    let size = if draw.number == 0 { [7, 7] } else { size };
    let (border, border_keys) = draw.border();
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let case = Case::new(
        format!("operation = 'median'\nsize = {size:?}\n{border_keys}{type_key}"),
        dtype,
        move |image| {
            image.like(|x, y, c| {
                let mut values = image.window([x, y], c, size, &border);
                values.sort_by(f64::total_cmp);
                values[values.len() / 2]
            })
        },
    );
    case.nearest()
}
