//! NumPy's `.npy` files. `ndarray-npy` reads and writes the header, and the elements move as plain bytes.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use ndarray_npy::npy::header::{Header, Layout};
use tile_ir::Dtype;

use super::formats::Conversion;
use crate::{Device, Element, Error, Tensor};

/// A type's byte order, kind and size, as in `'<f4'`.
fn spelling(dtype: Dtype) -> Option<String> {
    let kind = match dtype {
        Dtype::Bool => 'b',
        Dtype::F16 | Dtype::F32 | Dtype::F64 => 'f',
        _ if dtype.is_signed_int() => 'i',
        _ if dtype.is_int() => 'u',
        _ => return None,
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    Some(format!("'{order}{kind}{}'", dtype.size()))
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// Reads a little-endian `.npy` file in either order. Its element type and rank must be these.
    pub fn read_npy(device: &Device, path: impl AsRef<Path>) -> Result<Self, Error> {
        let (reading, path) = (Conversion("a .npy file to a tensor"), path.as_ref());
        let failed = |cause| Error::File { verb: "read", path: path.into(), cause };
        let file = fs::read(path).map_err(failed)?;
        let mut bytes = file.as_slice();
        let header =
            Header::from_reader(&mut bytes).map_err(|bad| failed(io::Error::other(bad)))?;
        let found = header.type_descriptor.to_string();
        reading.check_element(found, reading.element::<T, _>(spelling)?)?;
        let mut shape: [usize; N] = reading.shape(&header.shape)?;
        if !header.layout.is_fortran() {
            return reading.tensor(device, bytes, shape);
        }
        shape.reverse();
        let transposed: Tensor<T, N> = reading.tensor(&Device::cpu(), bytes, shape)?;
        transposed.permute(std::array::from_fn(|axis| N - 1 - axis))?.to_device(device)
    }

    /// Writes a `.npy` file, once the work queued on the elements is done. NumPy has no `bf16`.
    pub fn write_npy(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (writing, path) = (Conversion("a tensor to a .npy file"), path.as_ref());
        let type_descriptor = writing.element::<T, _>(spelling)?.parse().expect("it is a literal");
        let header =
            Header { type_descriptor, layout: Layout::Standard, shape: self.shape().into() };
        let (header, elements) =
            (header.to_bytes().map_err(|bad| writing.refuse(bad))?, self.to_vec()?);
        let bytes = crate::tensor::bytes_of(&elements)?;
        (fs::File::create(path))
            .and_then(|mut file| file.write_all(&header).and_then(|()| file.write_all(&bytes)))
            .map_err(|cause| Error::File { verb: "write", path: path.into(), cause })
    }
}
