//! NumPy's `.npy` files, in any header version, byte order and axis order.

use std::borrow::Cow;

use npyz::{Endianness, NpyHeader, Order, TypeChar};

use super::Tensor;
use crate::{ElementType, Error};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The types that NumPy and ONNX share, each with NumPy's letter for its kind.
const TYPES: [(ElementType, TypeChar); 12] = [
    (ElementType::BOOL, TypeChar::Bool),
    (ElementType::I8, TypeChar::Int),
    (ElementType::I16, TypeChar::Int),
    (ElementType::I32, TypeChar::Int),
    (ElementType::I64, TypeChar::Int),
    (ElementType::U8, TypeChar::Uint),
    (ElementType::U16, TypeChar::Uint),
    (ElementType::U32, TypeChar::Uint),
    (ElementType::U64, TypeChar::Uint),
    (ElementType::F16, TypeChar::Float),
    (ElementType::F32, TypeChar::Float),
    (ElementType::F64, TypeChar::Float),
];

/// NumPy saves the types of `ml_dtypes`, such as `bfloat16`, as raw bytes. They are taken as `expected`, if it is such a type.
pub(super) fn decode(mut file: &[u8], expected: Option<ElementType>) -> Result<Tensor, String> {
    // It writes one 8-bit float as a float of one byte, which the parser does not know.
    if let Some(at) = file[..file.len().min(64)].windows(5).position(|text| text == b"'<f1'") {
        return decode(&[&file[..at], b"'|V1'", &file[at + 5..]].concat(), expected);
    }
    let has_objects = file[..file.len().min(64)].windows(4).any(|text| text == b"'|O'");
    // The parser multiplies sizes unchecked, and so may panic on a damaged header.
    let header = crate::guard::guarded(|| Ok(NpyHeader::from_reader(&mut file)))
        .map_err(|error| match error {
            Error::Internal(_) => "its shape is too large".into(),
            _ => error.to_string(),
        })?
        .map_err(|error| match has_objects {
            true => "it holds Python objects\n  help: save it with a numeric or string dtype".into(),
            false => format!("its header is damaged: {error}"),
        })?;
    let npyz::DType::Plain(descr) = header.dtype() else {
        return Err("it holds records, not numbers or strings".into());
    };
    let shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
    let item = descr.num_bytes().ok_or("its elements are too large")?;
    let size = shape.iter().try_fold(item, |size, &extent| size.checked_mul(extent));
    let size = size.ok_or("its shape is too large")?;
    if file.len() < size {
        return Err(format!("it has {} bytes of data, but its shape {shape:?} needs {size}", file.len()));
    }
    let mut data = match header.order() {
        Order::C => Cow::Borrowed(&file[..size]),
        Order::Fortran => to_row_major(&file[..size], &shape, item).into(),
    };
    let kind = descr.type_char();
    if descr.endianness() == Endianness::Big && kind != TypeChar::ByteStr {
        let word = if kind == TypeChar::UnicodeStr { 4 } else { item.max(1) };
        data.to_mut().chunks_exact_mut(word).for_each(<[u8]>::reverse);
    }
    let tensor = if matches!(kind, TypeChar::UnicodeStr | TypeChar::ByteStr) && item > 0 {
        let strings: Option<Vec<_>> = data.chunks_exact(item).map(|item| text(item, kind)).collect();
        Tensor::from_strings(&shape, strings.ok_or("it holds a string that is not valid Unicode")?)
    } else {
        let found = TYPES.iter().find(|(dtype, letter)| *letter == kind && dtype.bits() == item * 8);
        let fits = |dtype: &ElementType| dtype.in_numpy() != *dtype && dtype.bits() == item * 8;
        let raw = expected.filter(|dtype| kind == TypeChar::RawData && fits(dtype));
        let dtype = found.map(|(dtype, _)| *dtype).or(raw);
        let dtype = dtype.ok_or(format!("its dtype {descr} is not one that the model can take"))?;
        Tensor::from_bytes(dtype, &shape, &data)
    };
    tensor.map_err(|error| error.to_string())
}

/// One fixed-width string, without the zeros that pad it.
fn text(item: &[u8], kind: TypeChar) -> Option<String> {
    let padded = match kind {
        TypeChar::ByteStr => String::from_utf8(item.to_vec()).ok()?,
        _ => item
            .as_chunks()
            .0
            .iter()
            .map(|&unit| char::from_u32(u32::from_le_bytes(unit)))
            .collect::<Option<_>>()?,
    };
    Some(padded.trim_end_matches('\0').into())
}

fn to_row_major(data: &[u8], shape: &[usize], item: usize) -> Vec<u8> {
    let mut result = vec![0; data.len()];
    for (position, element) in data.chunks_exact(item.max(1)).enumerate() {
        let step = |(rest, target): (usize, usize), &size: &usize| (rest / size, target * size + rest % size);
        let (_, target) = shape.iter().fold((position, 0), step);
        result[target * item..][..item].copy_from_slice(element);
    }
    result
}

/// The tensor must be [widened](Tensor::widened).
pub(super) fn encode(tensor: &Tensor) -> Vec<u8> {
    let (descr, data) = if let Some(strings) = tensor.strings() {
        let width = strings.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
        let units = strings.iter().flat_map(|text| text.chars().chain(std::iter::repeat('\0')).take(width));
        (format!("<U{width}"), units.flat_map(|unit| u32::from(unit).to_le_bytes()).collect())
    } else {
        let (dtype, kind) = TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()).expect("it is widened");
        let order = if dtype.bits() == 8 { '|' } else { '<' };
        (format!("{order}{}{}", kind.to_str(), dtype.bits() / 8), tensor.bytes().to_vec())
    };
    let shape: String = tensor.shape().iter().map(|size| format!("{size},")).collect();
    file(1, &format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}"), &data)
}

/// Pads the header so that the data starts on a multiple of 64 bytes.
fn file(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length_bytes = if version == 1 { 2 } else { 4 };
    let prefix = MAGIC.len() + 2 + length_bytes;
    let length = (prefix + header.len() + 1).next_multiple_of(64) - prefix;
    let header = format!("{header:width$}\n", width = length - 1);
    [MAGIC, &[version, 0], &length.to_le_bytes()[..length_bytes], header.as_bytes(), data].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(version: u8, descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Result<Tensor, String> {
        let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}");
        decode(&file(version, &header, data), None)
    }

    #[test]
    fn reads_every_version_byte_order_and_axis_order() {
        let expected = Tensor::new(&[2, 3, 2], &(0..12).collect::<Vec<i16>>()).unwrap();
        let columns = [0_i16, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11];
        let big = columns.map(i16::to_be_bytes).concat();
        let little = columns.map(i16::to_le_bytes).concat();
        for version in 1..=3 {
            assert_eq!(saved(version, "'>i2'", "True", "(2, 3, 2)", &big).unwrap(), expected);
            assert_eq!(saved(version, "'<i2'", "True", "(2, 3, 2)", &little).unwrap(), expected);
            assert_eq!(saved(version, "'<i2'", "False", "(2, 3, 2)", expected.bytes()).unwrap(), expected);
        }
    }

    #[test]
    fn reads_what_it_writes() {
        for tensor in [
            Tensor::new(&[], &[1.5_f32]),
            Tensor::new::<f64>(&[3, 0], &[]),
            Tensor::new(&[2], &[true, false]),
            Tensor::from_strings(&[3], ["", "naïve", "x"]),
        ] {
            let tensor = tensor.unwrap();
            assert_eq!(decode(&encode(&tensor), None).unwrap(), tensor);
        }
    }

    #[test]
    fn widens_types_that_numpy_lacks() {
        let nibbles = Tensor::from_bytes(ElementType::from_code(22).unwrap(), &[3], &[0x7f, 0x08]).unwrap();
        assert_eq!(
            decode(&nibbles.to_npy().unwrap(), None).unwrap(),
            Tensor::new(&[3], &[-1_i8, 7, -8]).unwrap()
        );
        let brain = Tensor::from_bytes(ElementType::BF16, &[1], &[0xc0, 0x3f]).unwrap();
        assert_eq!(decode(&brain.to_npy().unwrap(), None).unwrap(), Tensor::new(&[1], &[1.5_f32]).unwrap());
    }

    #[test]
    fn names_the_cause_of_a_bad_file() {
        for (descr, shape, cause) in [
            ("'<f4'", "(3,)", "needs 12"),
            ("'<c8'", "(1,)", "<c8"),
            ("'|O'", "(1,)", "Python objects"),
            ("[('a', '<f4')]", "(1,)", "records"),
            ("'<f4'", "(4611686018427387904, 8)", "too large"),
            ("'<f4'", "three", "damaged"),
        ] {
            let error = saved(1, descr, "False", shape, &[0; 8]).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
