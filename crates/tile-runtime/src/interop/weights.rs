//! `safetensors`: named tensors in one file.

use std::borrow::Cow;

use safetensors::{Dtype as Stored, SafeTensors};
use tile_ir::Dtype;

use super::formats::Conversion;
use crate::{Device, Element, Error, Tensor};

fn spelling(dtype: Dtype) -> Option<Stored> {
    macro_rules! alike {
        ($($name:ident)*) => { [$((Dtype::$name, Stored::$name)),*] };
    }
    let all = alike!(I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64);
    let others = [
        (Dtype::Bool, Stored::BOOL),
        (Dtype::E4M3, Stored::F8_E4M3),
        (Dtype::E5M2, Stored::F8_E5M2),
    ];
    all.into_iter().chain(others).find_map(|(own, stored)| (own == dtype).then_some(stored))
}

/// A copy of a tensor that `safetensors::serialize` and `serialize_to_file` take.
#[derive(Clone, Debug)]
pub struct Safetensor {
    dtype: Stored,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl safetensors::View for Safetensor {
    fn dtype(&self) -> Stored {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// A copy of the tensor `name` of a file. Its element type and rank must be these.
    pub fn from_safetensors(
        device: &Device,
        file: &SafeTensors<'_>,
        name: &str,
    ) -> Result<Self, Error> {
        let reading = Conversion("a safetensors entry to a tensor");
        let read = || {
            let entry =
                file.tensor(name).map_err(|_| reading.refuse("the file has no such entry"))?;
            reading.check_element(entry.dtype(), reading.element::<T, _>(spelling)?)?;
            reading.tensor(device, entry.data(), reading.shape(entry.shape())?)
        };
        read().map_err(|error| match error {
            Error::Convert { reason, .. } => reading.refuse(format!("{name:?}: {reason}")),
            other => other,
        })
    }

    /// A copy of the elements, to save, once the work queued on them is done.
    pub fn to_safetensor(&self) -> Result<Safetensor, Error> {
        let dtype = Conversion("a tensor to a safetensors entry").element::<T, _>(spelling)?;
        let bytes = crate::tensor::bytes_of(&self.to_vec()?)?.into_owned();
        Ok(Safetensor { dtype, shape: self.shape().into(), bytes })
    }
}
