//! The operations on single values.

use olc_ir::DType;

use super::draw::Draw;
use super::picture::Picture;
use super::{Case, Shape};

pub fn threshold(draw: &mut Draw) -> Case {
    let source = draw.source.dtype;
    let mode = ["binary", "binary-inverted", "truncate", "to-zero", "to-zero-inverted"][draw.number % 5];
    let shift = if source.is_float() { 0.0 } else { draw.pick(&[0.0, 0.0, 0.5, -0.5]) };
    let levels: Vec<f64> = draw.pixel(source).iter().map(|level| level + shift).collect();
    let mut keys = format!("threshold = {}\n", draw.numbers(DType::F64, &[levels.len()], &levels));
    let (dtype, type_key) = draw.result_type(source);
    let mut high = if dtype.is_float() { 1.0 } else { dtype.range().1 as f64 };
    if mode.starts_with("binary") && draw.one_in(2) {
        high = draw.value_of(dtype);
        keys += &format!("high = {}\n", draw.numbers(dtype, &[], &[high]));
    }
    let case = Case::new(
        format!("operation = 'threshold'\nmode = '{mode}'\n{keys}{type_key}"),
        dtype,
        move |image| {
            image.like(|x, y, c| match (mode, image.at(x, y, c) > levels[c]) {
                ("binary", true) | ("binary-inverted", false) => high,
                ("truncate", true) => levels[c],
                ("truncate" | "to-zero-inverted", false) | ("to-zero", true) => image.at(x, y, c),
                _ => 0.0,
            })
        },
    );
    case.nearest()
}

pub fn look_up(draw: &mut Draw) -> Case {
    let entries = draw.pick(&[256, 256, 1, 40]);
    let is_flat = draw.one_in(2);
    let columns = match draw.source.channels {
        _ if is_flat => 1,
        1 => 3,
        own => own,
    };
    let (dtype, type_key) = draw.result_type(draw.source.dtype);
    let table: Vec<f64> = (0..entries * columns).map(|_| draw.value_of(dtype)).collect();
    let table_key = draw.numbers(dtype, &[entries, columns][..1 + usize::from(columns > 1)], &table);
    let case =
        Case::new(format!("operation = 'look-up'\ntable = {table_key}\n{type_key}"), dtype, move |image| {
            Picture::new([image.width, image.height, image.channels.max(columns)], |x, y, c| {
                let entry = (image.at(x, y, c % image.channels).round().max(0.0) as usize).min(entries - 1);
                table[entry * columns + c % columns]
            })
        });
    case.nearest()
}

pub fn normalise(draw: &mut Draw) -> Case {
    let channels = draw.source.channels;
    let [mean, deviation] =
        [0.0, 0.2].map(|least| (0..channels).map(|_| draw.real(least, 0.9)).collect::<Vec<_>>());
    let [mean_key, deviation_key] =
        [&mean, &deviation].map(|numbers| draw.numbers(DType::F32, &[channels], numbers));
    let given = draw.one_in(3).then(|| draw.real(0.001, 0.1));
    let scale_key = given.map_or(String::new(), |scale| format!("scale = {scale}\n"));
    let scale = given.unwrap_or(draw.source.white.recip());
    let dtype = if draw.source.dtype == DType::F64 { DType::F64 } else { DType::F32 };
    let stage = format!("operation = 'normalise'\nmean = {mean_key}\nstd = {deviation_key}\n{scale_key}");
    let case = Case::new(stage, dtype, move |image| {
        image.like(|x, y, c| (image.at(x, y, c) * scale - mean[c]) / deviation[c])
    });
    Case { gain: 5.0 * scale, ..case }
}

pub fn histogram(draw: &mut Draw) -> Case {
    let source = draw.source.dtype;
    let bins = draw.pick(&[256, 256, 1, 10, 1000]);
    let [mut low, mut high] =
        if source.is_float() { [0.0, 1.0] } else { [source.range().0 as f64, draw.source.white + 1.0] };
    let is_cumulative = draw.one_in(3);
    let mut stage = format!("operation = 'histogram'\nbins = {bins}\ncumulative = {is_cumulative}\n");
    if draw.one_in(2) {
        [low, high] = [draw.source.white / 4.0, draw.source.white];
        stage += &format!("low = {low}\nhigh = {high}\n");
    }
    let case = Case::new(stage, DType::I32, move |image| {
        let mut counts = vec![vec![0.0; bins]; image.channels];
        for (position, value) in
            image.values(false).into_iter().enumerate().filter(|(_, value)| (low..=high).contains(value))
        {
            let bin = (((value - low) * bins as f64 / (high - low)) as usize).min(bins - 1);
            let counted = bin..if is_cumulative { bins } else { bin + 1 };
            counts[position % image.channels][counted].iter_mut().for_each(|count| *count += 1.0);
        }
        Picture::new([bins, image.channels, 1], |bin, channel, _| counts[channel as usize][bin as usize])
    });
    Case { result: Shape::Rows, ..case.nearest() }
}
