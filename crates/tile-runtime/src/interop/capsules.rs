//! DLPack, through `dlpark`: tensors that change owners with no copy.

use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensorVersioned, DLPackVersion,
    DLTensor,
};
use dlpark::versioned::Dlpack;
use tile_ir::Dtype;

use super::formats::Conversion;
use crate::queue::Access;
use crate::{Device, Element, Error, Tensor, View};

const IMPORT: Conversion = Conversion("a DLPack tensor to a tensor");

fn spelling(dtype: Dtype) -> Option<DLDataType> {
    let code = match dtype {
        Dtype::Bool => DLDataTypeCode::BOOL,
        Dtype::BF16 => DLDataTypeCode::BFLOAT,
        Dtype::E4M3 => DLDataTypeCode::FLOAT8_E4M3FN,
        Dtype::E5M2 => DLDataTypeCode::FLOAT8_E5M2,
        Dtype::F16 | Dtype::F32 | Dtype::F64 => DLDataTypeCode::FLOAT,
        _ if dtype.is_signed_int() => DLDataTypeCode::INT,
        _ if dtype.is_int() => DLDataTypeCode::UINT,
        _ => return None,
    };
    Some(DLDataType { code, bits: 8 * dtype.size() as u8, lanes: 1 })
}

/// What an exported tensor points into.
struct Export<T, const N: usize> {
    shape: [i64; N],
    strides: [i64; N],
    _tensor: Tensor<T, N>,
}

unsafe extern "C" fn delete<T, const N: usize>(managed: *mut DLManagedTensorVersioned) {
    // SAFETY: `into_dlpack` boxed both, and a consumer calls this once.
    unsafe { drop(Box::from_raw(Box::from_raw(managed).manager_ctx.cast::<Export<T, N>>())) }
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// Waits for the work queued on a tensor on the CPU or a CUDA GPU, and gives it away. The
    /// consumer must finish its own work before it calls the deleter. A failure gives it back.
    pub fn into_dlpack(self) -> Result<Dlpack, (Self, Error)> {
        let (device, dtype) = match self.ready_for_dlpack() {
            Ok(described) => described,
            Err(error) => return Err((self, error)),
        };
        let data = if self.is_empty() { 0 } else { self.address() } as _;
        let (shape, strides) = (self.shape().map(|n| n as i64), self.strides().map(|n| n as i64));
        let export = Box::into_raw(Box::new(Export { shape, strides, _tensor: self }));
        // SAFETY: the description is true, and points into `export`, which lives until the deleter.
        unsafe {
            let (shape, strides) =
                ((&raw mut (*export).shape).cast(), (&raw mut (*export).strides).cast());
            let managed = Box::new(DLManagedTensorVersioned {
                version: DLPackVersion::default(),
                manager_ctx: export.cast(),
                deleter: Some(delete::<T, N>),
                flags: DlpackFlags::empty(),
                dl_tensor: DLTensor {
                    data,
                    device,
                    ndim: N as i32,
                    dtype,
                    shape,
                    strides,
                    byte_offset: 0,
                },
            });
            Ok(Dlpack::from_raw(Box::into_raw(managed)).expect("the version is dlpark's own"))
        }
    }

    fn ready_for_dlpack(&self) -> Result<(DLDevice, DLDataType), Error> {
        let export = Conversion("a tensor to DLPack");
        let (device_type, device_id) = match self.device().gpu().map(|gpu| gpu.cuda()) {
            None => (DLDeviceType::CPU, 0),
            Some(Some(cuda)) => (DLDeviceType::CUDA, cuda.ordinal as i32),
            Some(None) => return Err(export.refuse(format!("it is on {}", self.device()))),
        };
        let dtype = export.element::<T, _>(spelling)?;
        self.buffer().block(Access::Write).map(|()| (DLDevice { device_type, device_id }, dtype))
    }

    /// Takes over a writable DLPack tensor on the CPU or a CUDA GPU. Its element type and rank must
    /// be these, and its strides such as [`raw::import`](crate::raw::import) takes.
    ///
    /// # Safety
    /// As [`raw::import`](crate::raw::import): the producer's work on it is done, or is on the
    /// default stream, and the producer leaves it alone while work on the tensor may run.
    pub unsafe fn from_dlpack(dlpack: Dlpack) -> Result<Self, Error> {
        if dlpack.flags().contains(DlpackFlags::READ_ONLY) {
            return Err(IMPORT.refuse("it is read-only; use `View::from_dlpack`"));
        }
        // SAFETY: the caller's promise.
        unsafe { import(dlpack) }
    }
}

impl<T: Element, const N: usize> View<'static, T, N> {
    /// Like [`Tensor::from_dlpack`], only to read.
    ///
    /// # Safety
    /// As that, but the producer may go on reading.
    pub unsafe fn from_dlpack(dlpack: Dlpack) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        unsafe { import(dlpack) }.map(View::over)
    }
}

/// # Safety
/// As [`Tensor::from_dlpack`].
unsafe fn import<T: Element, const N: usize>(dlpack: Dlpack) -> Result<Tensor<T, N>, Error> {
    let shape = IMPORT.shape(dlpack.validate().map_err(|bad| IMPORT.refuse(bad))?.shape())?;
    // SAFETY: it has been validated.
    let &DLTensor { data, device, dtype, strides, byte_offset, .. } = unsafe { dlpack.tensor() };
    IMPORT.check_element(dtype, IMPORT.element::<T, _>(spelling)?)?;
    let device = match (device.device_type, usize::try_from(device.device_id)) {
        (DLDeviceType::CPU, _) => Device::cpu(),
        (DLDeviceType::CUDA, Ok(ordinal)) => Device::cuda(ordinal)?,
        _ => return Err(IMPORT.refuse(format!("it is on {device:?}, not the CPU or a CUDA GPU"))),
    };
    // Before DLPack 1.2, no strides meant row-major order.
    let strides = if strides.is_null() {
        crate::tensor::dense_strides::<T, N>(shape)?
    } else {
        // SAFETY: there is one for each axis.
        unsafe { strides.cast::<[isize; N]>().read() }
    };
    let address = (data as u64).wrapping_add(byte_offset);
    // SAFETY: the caller's promise, and `dlpack` owns the memory.
    unsafe { Tensor::foreign(&device, address, shape, strides, Box::new(dlpack)) }
}
