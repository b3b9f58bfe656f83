//! Reads a `TensorProto`, in any of the forms that its contents may take.

use bytes::Bytes;
use olc_ir::graph::Builder;
use olc_ir::{DType, Number, Tensor, allocation};

use super::elem::ElemType;
use super::external::ExternalFiles;
use super::proto::{SparseTensorProto, TensorProto};
use crate::{Error, Result};

/// The most bytes that a sparse tensor may take once its zeros are written out.
const MAX_DENSE_BYTES: usize = 1 << 30;

/// A tensor as a file or a caller holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorData {
    pub name: String,
    pub elem: ElemType,
    /// Its type is [`ElemType::outer_storage`], so types under a byte are packed. It has no bytes for strings.
    pub tensor: Tensor,
    /// The elements of a tensor of strings.
    pub strings: Vec<Bytes>,
}

impl From<Tensor> for TensorData {
    fn from(tensor: Tensor) -> Self {
        Self { name: String::new(), elem: tensor.dtype.into(), tensor, strings: Vec::new() }
    }
}

fn checked_shape(dims: &[i64]) -> Result<Vec<usize>> {
    if dims.len() > Builder::MAX_RANK {
        return Err(Error::unsupported(format!(
            "has rank {}, and the limit is {}",
            dims.len(),
            Builder::MAX_RANK
        )));
    }
    if dims.iter().any(|&size| size < 0) {
        return Err(Error::invalid(format!("has a negative size in {dims:?}")));
    }
    if dims.iter().fold(8i64, |bytes, &size| bytes.saturating_mul(size.max(1))) > Builder::MAX_BYTES {
        return Err(Error::invalid(format!("has a shape too large for any memory: {dims:?}")));
    }
    Ok(dims.iter().map(|&size| size as usize).collect())
}

/// The bytes that `raw_data` would hold, from the field that is meant for the type.
fn typed_bytes(proto: &TensorProto, elem: ElemType) -> Vec<u8> {
    let width = elem.outer_storage().bytes();
    let low = |word: u64| word.to_le_bytes().into_iter().take(width);
    match elem {
        ElemType::F32 => proto.float_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        ElemType::F64 => proto.double_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        ElemType::I64 => proto.int64_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        ElemType::U32 | ElemType::U64 => proto.uint64_data.iter().flat_map(|&x| low(x)).collect(),
        // Unlike the narrower types, these have an entry for each element.
        ElemType::F6E2M3 | ElemType::F6E3M2 => {
            let groups = proto.int32_data.chunks(4).flat_map(|group| {
                let word = group.iter().rev().fold(0, |word, x| word << 6 | x & 63);
                word.to_le_bytes().into_iter().take(elem.bytes_for(group.len()))
            });
            groups.collect()
        }
        _ => proto.int32_data.iter().flat_map(|&x| low(x as u64)).collect(),
    }
}

impl TensorData {
    pub(crate) fn decode(proto: &TensorProto, files: &ExternalFiles) -> Result<Self> {
        let elem = ElemType::supported(proto.data_type.into())?;
        let shape = checked_shape(&proto.dims)?;
        let count: usize = shape.iter().product();
        let (mut bytes, strings) = match elem {
            ElemType::String => (Bytes::new(), proto.string_data.clone()),
            _ if proto.data_location == TensorProto::EXTERNAL => {
                (files.read(proto, elem.bytes_for(count))?, Vec::new())
            }
            _ if proto.raw_data.is_empty() => (typed_bytes(proto, elem).into(), Vec::new()),
            _ => (proto.raw_data.clone(), Vec::new()),
        };
        let (found, needed, unit) = match elem {
            ElemType::String => (strings.len(), count, "strings"),
            _ => (bytes.len(), elem.bytes_for(count), "bytes of data"),
        };
        if found != needed {
            return Err(Error::invalid(format!("has {found} {unit}, and {elem}{shape:?} needs {needed}")));
        }
        if elem == ElemType::Bool && bytes.iter().any(|&byte| byte > 1) {
            bytes = bytes.iter().map(|&byte| u8::from(byte != 0)).collect();
        }
        let tensor = Tensor { dtype: elem.outer_storage(), shape, bytes };
        Ok(Self { name: proto.name.clone(), elem, tensor, strings })
    }

    pub(crate) fn decode_sparse(proto: &SparseTensorProto, files: &ExternalFiles) -> Result<Self> {
        let (Some(values), Some(indices)) = (&proto.values, &proto.indices) else {
            return Err(Error::invalid("is sparse, and lacks its values or indices"));
        };
        let values = Self::decode(values, files)?;
        let indices = Self::decode(indices, files)?.tensor;
        let shape = checked_shape(&proto.dims)?;
        let dtype = values.tensor.dtype;
        let count: usize = shape.iter().product();
        if !values.elem.is_native() || count * dtype.bytes() > MAX_DENSE_BYTES {
            return Err(Error::unsupported(format!(
                "is a sparse {}{shape:?}, which olc cannot expand",
                values.elem
            )));
        }
        // An index is either a flat position or a row of coordinates.
        let limits = if indices.shape.len() == 1 { &[count][..] } else { &shape };
        if indices.dtype != DType::I64 || indices.len() != values.tensor.len() * limits.len() {
            return Err(Error::invalid("is sparse, and its indices do not match its values"));
        }
        let width = dtype.bytes();
        let mut bytes = allocation::zeros(count * dtype.bytes());
        for (entry, value) in values.tensor.bytes.chunks(width).enumerate() {
            let position = limits.iter().enumerate().try_fold(0, |flat, (axis, &limit)| {
                let Number(position) = indices.get(entry * limits.len() + axis);
                (position < limit as u64).then(|| flat * limit + position as usize)
            });
            let position =
                position.ok_or_else(|| Error::invalid(format!("has an index outside {shape:?}")))?;
            bytes[position * width..][..width].copy_from_slice(value);
        }
        Ok(Self { tensor: Tensor { dtype, shape, bytes: bytes.into() }, ..values })
    }
}
