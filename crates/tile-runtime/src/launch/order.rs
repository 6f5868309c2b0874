//! Making one variant: from the disk cache or by the compiler, with an event that says so.

use std::time::Instant;

use tile_cpu::Program;
use tile_ir::{Kernel, passes};

use super::dump::Dump;
use super::{Compiled, description, without};
use crate::{DiskCache, Error, Schedule, Target, VulkanProfile};

/// A variant that is wanted.
pub(super) struct Order {
    /// The traced kernel, with the facts that the variant may assume.
    pub kernel: Kernel,
    /// Why no earlier variant will do.
    pub reason: String,
}

impl Order {
    pub fn for_cpu(self) -> Result<Program, Error> {
        let start = Instant::now();
        let ir = passes::lower(&self.kernel)?;
        Dump::start(&ir, "cpu", Schedule::default())?;
        let program = Program::new(&ir)?;
        self.announce("cpu", false, start);
        Ok(program)
    }

    pub fn for_gpu(
        self,
        target: Target,
        profile: Option<&VulkanProfile>,
        schedule: Schedule,
        disk: Option<DiskCache>,
    ) -> Result<Compiled, Error> {
        let start = Instant::now();
        let schedule = without::apply(schedule)?;
        // The long form has the facts and the spans: all that the compiler is given.
        let entry = disk.filter(|_| Dump::folder().is_none()).map(|disk| {
            let compiler = env!("TILE_COMPILER");
            (disk, format!("code {compiler} {target} {profile:?} {schedule:?}\n{:#}", self.kernel))
        });
        let stored = entry.as_ref().and_then(|(disk, key)| disk.get(&[key.as_bytes()]));
        if let Some(code) = stored.and_then(|bytes| self.parse(&bytes)) {
            self.announce(target.name(), true, start);
            return Ok(Compiled::new(self.kernel, None, code));
        }
        let ir = passes::lower(&self.kernel)?;
        let dump = Dump::start(&ir, target.name(), schedule)?;
        let code = match profile {
            Some(profile) => tile_codegen::compile_for_vulkan(&ir, profile, &schedule)?,
            None => tile_codegen::compile(&ir, target, &schedule)?,
        };
        let (extension, image) = description::image(&code);
        dump.map_or(Ok(()), |dump| dump.write(extension, image))?;
        if let Some((disk, key)) = entry {
            let json = format!("{}\n", description::describe(&self.kernel, &code));
            disk.put(&[key.as_bytes()], &[json.as_bytes(), image].concat());
        }
        self.announce(target.name(), false, start);
        Ok(Compiled::new(self.kernel, Some(ir), code))
    }

    fn parse(&self, stored: &[u8]) -> Option<tile_codegen::GpuCode> {
        let (json, image) = stored.split_at(stored.iter().position(|&byte| byte == b'\n')? + 1);
        description::code_of(&self.kernel, &serde_json::from_slice(json).ok()?, image)
    }

    fn announce(&self, target: &str, cached: bool, start: Instant) {
        tracing::info!(
            target: "tile_kernel::compile",
            kernel = self.kernel.name,
            target,
            reason = self.reason,
            cached,
            elapsed = ?start.elapsed(),
            "made a variant"
        );
    }
}
