//! Modules as compute pipelines, and their launches.
//!
//! What the driver compiles from a module is kept in the disk cache under that module, so processes
//! need not merge caches.

use std::ffi::CString;

use ash::vk;
use smallvec::SmallVec;
use tile_codegen::SpirVModule;

use super::Vulkan;
use super::batches::barrier;
use super::loader::Named;
use crate::DiskCache;
use crate::gpu::driver::{Failure, FailureKind};
use crate::gpu::{Entry, Handle};

/// The most that one `vkCmdUpdateBuffer` writes.
pub(super) const MAX_SLOT_BYTES: usize = 65_536;

/// What an [`Entry`]'s handles point to.
struct Pipeline {
    handle: vk::Pipeline,
    slots_in_buffer: bool,
}

impl Vulkan {
    /// # Safety
    /// The module is valid, has this entry, and was made for this device's profile.
    pub(in crate::gpu) unsafe fn load_spirv(
        &self,
        module: &SpirVModule,
        entry: &str,
        disk: Option<DiskCache>,
    ) -> Result<Entry, Failure> {
        let key = [b"pipeline", &*self.compiler, bytemuck::cast_slice(&module.words)];
        let stored = disk.as_ref().and_then(|disk| disk.get(&key));
        let info = vk::PipelineCacheCreateInfo::default()
            .initial_data(stored.as_deref().unwrap_or_default());
        // SAFETY: the caller's promise. Stored data is whole, and is what this driver once gave.
        let handle = unsafe {
            let cache =
                self.device.create_pipeline_cache(&info, None).named("vkCreatePipelineCache")?;
            let handle = self.compile(module, entry, cache);
            if let (Ok(_), Some(disk), None) = (&handle, disk, &stored)
                && let Ok(data) = self.device.get_pipeline_cache_data(cache)
            {
                disk.put(&key, &data);
            }
            self.device.destroy_pipeline_cache(cache, None);
            handle?
        };
        let pipeline = Box::new(Pipeline { handle, slots_in_buffer: module.slots_in_buffer });
        let pipeline = Box::into_raw(pipeline) as Handle;
        if self.is_software {
            // SAFETY: the pipeline is new. If this fails it leaks, since it may still be queued.
            unsafe { self.finish_compiling(pipeline)? };
        }
        Ok(Entry { module: pipeline, function: pipeline, registers: None })
    }

    /// lavapipe puts off most of its compiling until a pipeline's first dispatch, on a thread of its
    /// own. A process that ended meanwhile would destroy LLVM's statics under it, and might crash.
    ///
    /// # Safety
    /// The pipeline is live.
    unsafe fn finish_compiling(&self, pipeline: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise, and with no blocks nothing reads the slots.
        unsafe { self.dispatch(0, pipeline, [0; 3], &[&vec![0; self.push_constant_bytes]])? };
        self.batches.wait(self.batches.end()?)
    }

    /// # Safety
    /// As [`Vulkan::load_spirv`], and the cache is live.
    unsafe fn compile(
        &self,
        module: &SpirVModule,
        entry: &str,
        cache: vk::PipelineCache,
    ) -> Result<vk::Pipeline, Failure> {
        let entry = CString::new(entry).expect("an entry's name has no NUL");
        let code = vk::ShaderModuleCreateInfo::default().code(&module.words);
        // SAFETY: the caller's promise.
        let shader = unsafe { self.device.create_shader_module(&code, None) };
        let shader = shader.named("vkCreateShaderModule").map_err(refusal)?;
        let mut lanes = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
            .required_subgroup_size(module.subgroup_size as u32);
        let mut stage = (vk::PipelineShaderStageCreateInfo::default().module(shader).name(&entry))
            .stage(vk::ShaderStageFlags::COMPUTE)
            .flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
        if self.chooses_subgroup {
            stage = stage.push_next(&mut lanes);
        }
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout);
        // SAFETY: the caller's promise, and a pipeline does not need its module once it is made.
        let made = unsafe {
            let made = self.device.create_compute_pipelines(cache, &[info], None);
            self.device.destroy_shader_module(shader, None);
            made.map_err(|(_, status)| status)
        };
        Ok(made.named("vkCreateComputePipelines").map_err(refusal)?[0])
    }

    /// # Safety
    /// The handle is from [`Vulkan::load_spirv`], and nothing uses it any more.
    pub(super) unsafe fn destroy_pipeline(&self, pipeline: Handle) {
        // SAFETY: the caller's promise.
        unsafe {
            self.device.destroy_pipeline(Box::from_raw(pipeline as *mut Pipeline).handle, None)
        }
    }

    /// # Safety
    /// As [`Driver::launch`](crate::gpu::driver::Driver::launch).
    pub(super) unsafe fn dispatch(
        &self,
        stream: Handle,
        pipeline: Handle,
        [x, y, z]: [u32; 3],
        params: &[&[u8]],
    ) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        let pipeline = unsafe { &*(pipeline as *const Pipeline) };
        let mut slots = SmallVec::<[u8; 1024]>::new();
        params.iter().for_each(|bytes| slots.extend_from_slice(bytes));
        if slots.len() > MAX_SLOT_BYTES {
            let cause = format!("the arguments take {} bytes, of {MAX_SLOT_BYTES}", slots.len());
            return Err(Failure { call: "vkCmdUpdateBuffer", kind: FailureKind::Other, cause });
        }
        let (device, (spill, address)) = (&self.device, self.spill);
        // SAFETY: the caller's promise. Slots are whole words, and fit where the module reads them.
        let queued = self.push(stream, |commands| unsafe {
            let mut constants = &slots[..];
            let address = address.to_le_bytes();
            if pipeline.slots_in_buffer {
                // Every stream's launches share the one buffer.
                barrier(device, commands);
                device.cmd_update_buffer(commands, spill.buffer, spill.offset, &slots);
                barrier(device, commands);
                constants = &address;
            }
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline.handle);
            if !constants.is_empty() {
                let stage = vk::ShaderStageFlags::COMPUTE;
                device.cmd_push_constants(commands, self.layout, stage, 0, constants);
            }
            device.cmd_dispatch(commands, x, y, z);
        });
        queued.map(drop)
    }
}

fn refusal(failure: Failure) -> Failure {
    match failure.kind {
        FailureKind::Other => {
            Failure { call: failure.call, kind: FailureKind::Refused, cause: failure.explain() }
        }
        _ => failure,
    }
}
