//! Witness cases: PTX from another compiler, with a launch, its inputs and the right output.
//!
//! A case is a folder that holds `kernel.ptx`, `launch.json` and the files that it names. [`Case`]
//! is plain data, so that a real driver can run it too.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::TiledMap;
use crate::number::{Fp8, Type};

const LAUNCH_FILE: &str = "launch.json";

/// Why a case cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct LoadError {
    /// The file or folder at fault.
    pub path: PathBuf,
    /// What is wrong with it.
    pub reason: String,
}

fn fault<E: ToString>(path: &Path) -> impl Fn(E) -> LoadError {
    move |reason| LoadError { path: path.to_owned(), reason: reason.to_string() }
}

/// The folder itself if it is a case, or else the folders in it, by name.
pub fn find_cases(folder: &Path) -> Result<Vec<PathBuf>, LoadError> {
    if folder.join(LAUNCH_FILE).exists() || folder.join("kernel.ptx").exists() {
        return Ok(vec![folder.to_owned()]);
    }
    let entries = fs::read_dir(folder).map_err(fault(folder))?;
    let paths = entries.map(|entry| entry.map(|entry| entry.path()).map_err(fault(folder)));
    let mut cases = paths.collect::<Result<Vec<_>, _>>()?;
    cases.retain(|path| path.is_dir());
    cases.sort();
    Ok(cases)
}

/// One launch, and what it must produce.
#[derive(Clone, Debug)]
pub struct Case {
    /// The folder's name.
    pub name: String,
    /// The module's text.
    pub ptx: String,
    /// The entry to launch.
    pub entry: String,
    /// The architecture that the PTX is for, such as `sm_80`.
    pub target: String,
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// Threads along each axis.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub dynamic_shared_bytes: u32,
    /// The buffers, by name. At least one is an output.
    pub buffers: BTreeMap<String, Buffer>,
    /// One for each parameter of the entry, in order. Every buffer that they name exists.
    pub params: Vec<Argument>,
}

/// A buffer, which must be aligned to 256 bytes on the device.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The type of its elements.
    pub dtype: Dtype,
    /// Its extents, outermost first.
    pub shape: Vec<usize>,
    /// Its bytes before the launch.
    pub initial: Vec<u8>,
    /// For an output, what it must hold after the launch.
    pub expected: Option<Expected>,
}

/// An output is right if `|got - expected| <= atol + rtol * |expected|` for every element.
#[derive(Clone, Debug)]
pub struct Expected {
    /// The whole buffer.
    pub bytes: Vec<u8>,
    /// The absolute tolerance.
    pub atol: f64,
    /// The relative tolerance.
    pub rtol: f64,
}

/// The type of a buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an f32.
    Bf16,
    /// 8 bits with 4 of exponent, and no infinity.
    E4m3,
    /// The upper half of an f16.
    E5m2,
    /// A signed 32-bit integer.
    I32,
    /// A signed byte.
    I8,
}

/// What is passed for one parameter.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Argument {
    /// A number.
    Scalar(Scalar),
    /// The address of a buffer.
    Buffer {
        /// The buffer's name.
        buffer: String,
    },
    /// A 64-bit zero.
    Null,
    /// A 128-byte `CUtensorMap`, by value.
    TensorMap(Box<TensorMap>),
}

/// A scalar argument.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "lowercase")]
pub enum Scalar {
    /// 32 bits.
    I32(i32),
    /// 64 bits.
    I64(i64),
    /// Single precision.
    F32(f32),
}

/// The arguments of `cuTensorMapEncodeTiled`. Dimensions are innermost first, and enumerations
/// drop their `CU_TENSOR_MAP_..._` prefix.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct TensorMap {
    /// The buffer whose address is the global address.
    pub buffer: String,
    /// Such as `FLOAT16`.
    pub data_type: String,
    /// The number of dimensions.
    pub rank: u32,
    /// The tensor's extents.
    pub global_dim: Vec<u64>,
    /// In bytes, for every dimension but the innermost.
    pub global_strides: Vec<u64>,
    /// The extents of one copy.
    pub box_dim: Vec<u32>,
    /// The step between elements of a copy.
    pub element_strides: Vec<u32>,
    /// Such as `NONE`.
    pub interleave: String,
    /// Such as `128B`.
    pub swizzle: String,
    /// Such as `L2_128B`.
    pub l2_promotion: String,
    /// `NONE` reads zeros outside the tensor.
    pub oob_fill: String,
}

impl TensorMap {
    /// The arguments as the driver takes them, given the buffer's address. `None` if the rank is
    /// wrong or an enumeration has an unknown name.
    pub fn arguments(&self, global_address: u64) -> Option<TiledMap<'_>> {
        let code = |name: &str, names: &str| {
            (0..).zip(names.split(' ')).find_map(|(code, own)| (own == name).then_some(code))
        };
        let types = "UINT8 UINT16 UINT32 INT32 UINT64 INT64 FLOAT16 FLOAT32 FLOAT64 BFLOAT16";
        (self.rank as usize == self.global_dim.len()).then_some(TiledMap {
            data_type: code(&self.data_type, types)?,
            global_address,
            global_dim: &self.global_dim,
            global_strides: &self.global_strides,
            box_dim: &self.box_dim,
            element_strides: &self.element_strides,
            interleave: code(&self.interleave, "NONE 16B 32B")?,
            swizzle: code(&self.swizzle, "NONE 32B 64B 128B")?,
            l2_promotion: code(&self.l2_promotion, "NONE L2_64B L2_128B L2_256B")?,
            oob_fill: code(&self.oob_fill, "NONE NAN_REQUEST_ZERO_FMA")?,
        })
    }
}

/// How an output differs from what is expected.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    /// The output is not the size of its buffer.
    #[error("got {got} bytes, expected {expected}")]
    Size {
        /// Bytes given.
        got: usize,
        /// Bytes in the buffer.
        expected: usize,
    },
    /// Some elements are outside the tolerance.
    #[error("{count} elements are wrong; element {first} is {got}, expected {expected}")]
    Values {
        /// How many.
        count: usize,
        /// The row-major index of the first.
        first: usize,
        /// Its value.
        got: f64,
        /// The value that it should have.
        expected: f64,
    },
}

#[derive(Deserialize)]
struct LaunchJson {
    entry: String,
    target: String,
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    buffers: BTreeMap<String, BufferJson>,
    params: Vec<Argument>,
}

#[derive(Deserialize)]
struct BufferJson {
    dtype: Dtype,
    shape: Vec<usize>,
    #[serde(flatten)]
    contents: ContentsJson,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "a buffer needs `file`, or `fill_byte`, `expected`, `atol` and `rtol`"
)]
enum ContentsJson {
    Output { fill_byte: u8, expected: PathBuf, atol: f64, rtol: f64 },
    Input { file: PathBuf },
}

impl Case {
    /// Reads a case's folder.
    pub fn load(folder: &Path) -> Result<Case, LoadError> {
        let (json_path, ptx_path) = (folder.join(LAUNCH_FILE), folder.join("kernel.ptx"));
        let json = fs::read(&json_path).map_err(fault(&json_path))?;
        let json: LaunchJson = serde_json::from_slice(&json).map_err(fault(&json_path))?;
        let buffers = json.buffers.into_iter().map(|(name, json)| Ok((name, json.load(folder)?)));
        let case = Case {
            name: folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into_owned(),
            ptx: fs::read_to_string(&ptx_path).map_err(fault(&ptx_path))?,
            entry: json.entry,
            target: json.target,
            grid: json.grid,
            block: json.block,
            dynamic_shared_bytes: json.dynamic_shared_bytes,
            buffers: buffers.collect::<Result<_, LoadError>>()?,
            params: json.params,
        };
        case.validate().map_err(fault(&json_path))?;
        Ok(case)
    }

    fn validate(&self) -> Result<(), String> {
        if self.buffers.values().all(|buffer| buffer.expected.is_none()) {
            return Err("no buffer has an expected value".into());
        }
        let mut named = self.params.iter().filter_map(|param| match param {
            Argument::Buffer { buffer } => Some(buffer),
            Argument::TensorMap(map) => Some(&map.buffer),
            Argument::Scalar(_) | Argument::Null => None,
        });
        let missing = named.find(|&name| !self.buffers.contains_key(name));
        missing.map_or(Ok(()), |name| Err(format!("there is no buffer named `{name}`")))
    }
}

impl BufferJson {
    fn load(self, folder: &Path) -> Result<Buffer, LoadError> {
        let BufferJson { dtype, shape, contents } = self;
        let size = shape.iter().try_fold(dtype.bytes(), |size, &extent| size.checked_mul(extent));
        let read = |file: &Path| {
            let path = folder.join(file);
            let bytes = fs::read(&path).map_err(fault(&path))?;
            if Some(bytes.len()) != size {
                let reason = format!("{} bytes are not {shape:?} of {dtype:?}", bytes.len());
                return Err(LoadError { path, reason });
            }
            Ok(bytes)
        };
        let (initial, expected) = match contents {
            ContentsJson::Input { file } => (read(&file)?, None),
            ContentsJson::Output { fill_byte, expected, atol, rtol } => {
                let bytes = read(&expected)?;
                (vec![fill_byte; bytes.len()], Some(Expected { bytes, atol, rtol }))
            }
        };
        Ok(Buffer { dtype, shape, initial, expected })
    }
}

impl Buffer {
    /// Checks the buffer's bytes after the launch. An input must be as it was.
    pub fn check(&self, got: &[u8]) -> Result<(), Mismatch> {
        let (expected, atol, rtol) = match &self.expected {
            Some(Expected { bytes, atol, rtol }) => (bytes, *atol, *rtol),
            None => (&self.initial, 0.0, 0.0),
        };
        if got.len() != expected.len() {
            return Err(Mismatch::Size { got: got.len(), expected: expected.len() });
        }
        let close = |got: f64, expected: f64| match expected.is_finite() {
            true => (got - expected).abs() <= atol + rtol * expected.abs(),
            false => got == expected || (got.is_nan() && expected.is_nan()),
        };
        let pairs = self.dtype.values(got).zip(self.dtype.values(expected));
        let mut wrong = pairs.enumerate().filter(|&(_, (got, expected))| !close(got, expected));
        wrong.next().map_or(Ok(()), |(first, (got, expected))| {
            Err(Mismatch::Values { count: 1 + wrong.count(), first, got, expected })
        })
    }
}

impl Dtype {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Dtype::F32 | Dtype::I32 => 4,
            Dtype::F16 | Dtype::Bf16 => 2,
            Dtype::E4m3 | Dtype::E5m2 | Dtype::I8 => 1,
        }
    }

    fn values(self, bytes: &[u8]) -> impl Iterator<Item = f64> {
        bytes.chunks_exact(self.bytes()).map(crate::number::little_endian).map(move |bits| {
            match self {
                Dtype::F32 => Type::F32.float(bits),
                Dtype::F16 => Type::F16.float(bits),
                Dtype::Bf16 => Type::BF16.float(bits),
                Dtype::E4m3 => Fp8::E4m3.value(bits as u8).into(),
                Dtype::E5m2 => Fp8::E5m2.value(bits as u8).into(),
                Dtype::I32 => (bits as i32).into(),
                Dtype::I8 => (bits as i8).into(),
            }
        })
    }
}

impl Scalar {
    /// The bytes to pass.
    pub fn to_le_bytes(self) -> Vec<u8> {
        match self {
            Scalar::I32(value) => value.to_le_bytes().into(),
            Scalar::I64(value) => value.to_le_bytes().into(),
            Scalar::F32(value) => value.to_le_bytes().into(),
        }
    }
}
