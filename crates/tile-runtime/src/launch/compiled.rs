//! A variant compiled for a GPU, and how a launch fills its parameters.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use smallvec::SmallVec;
use tile_codegen::{GpuCode, SlotSource};
use tile_ir::{Kernel, Lowered, passes};

use super::logs::logs_of;
use super::traced::Binding;
use super::{Argument, description};
use crate::gpu::{EncodedMap, Entry, Geometry, Gpu, INLINE_PARAMS};
use crate::{Device, Error, Features, Schedule, Target};

/// Tensor maps that a launch holds without the heap.
const INLINE_MAPS: usize = 8;

/// A kernel compiled for a GPU. Clones are cheap.
#[derive(Clone)]
pub struct Compiled(Arc<Variant>);

struct Variant {
    /// What each GPU knows it by, once loaded there.
    id: u64,
    /// As traced, with the facts that the code assumes.
    kernel: Kernel,
    /// Code from the disk cache comes without it.
    ir: OnceLock<Lowered>,
    /// SPIR-V from the disk cache comes without its text.
    code: GpuCode,
    disassembly: OnceLock<String>,
    registers: OnceLock<usize>,
}

impl Compiled {
    pub(super) fn new(kernel: Kernel, ir: Option<Lowered>, code: GpuCode) -> Compiled {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let ir = ir.map_or_else(OnceLock::new, OnceLock::from);
        let (disassembly, registers) = Default::default();
        Compiled(Arc::new(Variant { id, kernel, ir, code, disassembly, registers }))
    }

    /// The PTX, or the disassembly of the SPIR-V.
    pub fn text(&self) -> &str {
        match &self.0.code.spirv {
            Some(module) => self.0.disassembly.get_or_init(|| module.disassemble()),
            None => &self.0.code.text,
        }
    }

    /// The words of the module, if it is for Vulkan.
    pub fn spirv(&self) -> Option<&[u32]> {
        Some(&self.0.code.spirv.as_ref()?.words)
    }

    /// The name of the entry.
    pub fn entry(&self) -> &str {
        &self.0.code.entry
    }

    /// The lowered IR that it was made from, with what it assumes of a launch. `Display` prints it.
    pub fn ir(&self) -> &Kernel {
        let lower = || passes::lower(&self.0.kernel).expect("this compiler has lowered it before");
        self.0.ir.get_or_init(lower) as &Lowered
    }

    /// What it runs on.
    pub fn target(&self) -> Target {
        self.0.code.target
    }

    /// Threads in a block.
    pub fn threads(&self) -> usize {
        self.0.code.threads
    }

    /// Bytes of shared memory in a block.
    pub fn shared_bytes(&self) -> usize {
        self.0.code.shared_bytes
    }

    /// The schedule, with every choice made.
    pub fn schedule(&self) -> Schedule {
        self.0.code.schedule
    }

    /// The techniques that the code uses, of those that a schedule can switch off.
    pub fn features(&self) -> Features {
        self.0.code.features
    }

    /// Registers for each thread. The driver chooses them, so they are known only once a CUDA GPU has
    /// loaded this variant, for a launch or `warm_up!`.
    pub fn registers(&self) -> Option<usize> {
        self.0.registers.get().copied()
    }

    /// JSON that says how to launch the code and what it assumes. `docs/export.md` gives its form.
    pub fn description(&self) -> String {
        format!("{:#}\n", description::describe(&self.0.kernel, &self.0.code))
    }

    /// Writes the code to `STEM.ptx` or `STEM.spv`, and its [description](Compiled::description) to
    /// `STEM.json`.
    /// It refuses a kernel that prints or asserts at run time, whose logs only `launch!` can read.
    pub fn export(&self, stem: impl AsRef<Path>) -> Result<(), Error> {
        if logs_of(&self.0.kernel).next().is_some() {
            return Err(Error::ExportLogs { kernel: self.0.kernel.name.clone() });
        }
        for (extension, bytes) in
            [description::image(&self.0.code), ("json", self.description().as_bytes())]
        {
            let path = stem.as_ref().with_added_extension(extension);
            let written = std::fs::write(&path, bytes);
            written.map_err(|cause| Error::File { verb: "write", path, cause })?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn load<'a>(&self, device: &Device, gpu: &'a Gpu) -> Result<&'a Entry, Error> {
        gpu.load_once(self.0.id, || self.load_anew(device, gpu))
    }

    #[cold]
    fn load_anew(&self, device: &Device, gpu: &Gpu) -> Result<Entry, Error> {
        let (start, Variant { kernel, code, registers, .. }) = (Instant::now(), &*self.0);
        let entry = match &code.spirv {
            // SAFETY: a launch asks for the variant of its own GPU's profile.
            Some(module) => unsafe { gpu.load_spirv(module, &code.entry, device.disk_cache())? },
            None => gpu.load(&code.text, &code.entry, code.shared_bytes)?,
        };
        entry.registers.map(|count| registers.set(count));
        tracing::info!(
            target: "tile_kernel::compile",
            kernel = kernel.name,
            device = gpu.name,
            registers = entry.registers,
            elapsed = ?start.elapsed(),
            "loaded a variant"
        );
        Ok(entry)
    }

    /// Calls `launch` with the geometry and parameters of each turn of at most `TURN` blocks.
    ///
    /// # Safety
    /// `bindings` are this variant's, and are to these arguments.
    #[inline]
    pub(super) unsafe fn in_turns<const TURN: u64>(
        &self,
        gpu: &Gpu,
        bindings: &[Binding],
        arguments: &[Argument<'_>],
        (grid, blocks): ([u64; 3], u64),
        mut launch: impl FnMut(Geometry, &[&[u8]]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let code = &self.0.code;
        let mut done = 0;
        while done < blocks {
            let value = |source| match source {
                SlotSource::Address(param) => bindings[param.index()].address(arguments),
                SlotSource::Extent(param, axis) => {
                    arguments[bindings[param.index()].argument].extents[axis] as u64
                }
                SlotSource::Stride(param, axis) => {
                    bindings[param.index()].stride(arguments, axis) as u64
                }
                SlotSource::Scalar(param) => {
                    let binding = &bindings[param.index()];
                    // SAFETY: the parameter is a scalar, and the binding is to one of its fields.
                    unsafe { arguments[binding.argument].bits(binding.field) }
                }
                SlotSource::Grid(axis) => grid[axis],
                SlotSource::FirstBlock => done,
                SlotSource::TensorMap(_) => 0,
            };
            let mut values = SmallVec::<[[u8; 8]; INLINE_PARAMS]>::new();
            for slot in &code.slots {
                values.push(value(slot.source).to_le_bytes());
            }
            let mut maps = SmallVec::<[EncodedMap; INLINE_MAPS]>::new();
            for map in &code.maps {
                maps.push(gpu.encode_map(&map.arguments(value))?);
            }
            let mut params = SmallVec::<[&[u8]; INLINE_PARAMS]>::new();
            for (value, slot) in values.iter().zip(&code.slots) {
                params.push(match slot.source {
                    SlotSource::TensorMap(index) => &maps[index].0,
                    _ => &value[..slot.bytes],
                });
            }

            let turn = (blocks - done).min(TURN);
            let geometry = Geometry {
                grid: code.hardware_grid(turn as u32, gpu.multiprocessors),
                block: [code.threads as u32, 1, 1],
                shared_bytes: code.shared_bytes as u32,
            };
            launch(geometry, &params)?;
            done += turn;
        }
        Ok(())
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("entry", &self.entry())
            .field("target", &self.target())
            .field("threads", &self.threads())
            .field("shared_bytes", &self.shared_bytes())
            .field("registers", &self.registers())
            .field("schedule", &self.schedule())
            .finish_non_exhaustive()
    }
}
