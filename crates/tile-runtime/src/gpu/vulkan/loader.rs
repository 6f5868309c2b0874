//! The Vulkan loader, found at run time, and the process's one instance.

use std::sync::OnceLock;

use ash::prelude::VkResult;
use ash::vk;

use crate::gpu::driver::{Failure, FailureKind};

/// The oldest Vulkan that a loader or a device may have.
pub(super) const NEEDED_VERSION: u32 = vk::API_VERSION_1_3;

pub(super) struct Loader {
    pub entry: ash::Entry,
    pub instance: ash::Instance,
}

impl Loader {
    /// The loader, which is never unloaded, or why there is none.
    pub fn get() -> Result<&'static Loader, String> {
        static LOADER: OnceLock<Result<Loader, String>> = OnceLock::new();
        LOADER.get_or_init(Loader::open).as_ref().map_err(String::clone)
    }

    fn open() -> Result<Loader, String> {
        // SAFETY: the library of that name is Vulkan's, and `entry` outlives all that comes from it.
        let entry = unsafe { ash::Entry::load() }
            .map_err(|error| format!("no Vulkan loader was found ({error})"))?;
        // SAFETY: the call takes nothing.
        let version = unsafe { entry.try_enumerate_instance_version() };
        let version = version.named("vkEnumerateInstanceVersion").map_err(Failure::explain)?;
        require_version("the loader", version.unwrap_or(vk::API_VERSION_1_0))?;
        let application =
            vk::ApplicationInfo::default().engine_name(c"tile-kernel").api_version(NEEDED_VERSION);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: it asks for no layer or extension.
        match unsafe { entry.create_instance(&info, None) } {
            Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER) => {
                Err("the Vulkan loader found no driver".into())
            }
            made => {
                let instance = made.named("vkCreateInstance").map_err(Failure::explain)?;
                Ok(Loader { entry, instance })
            }
        }
    }
}

pub(super) fn require_version(owner: &str, version: u32) -> Result<(), String> {
    let spell = |it| format!("{}.{}", vk::api_version_major(it), vk::api_version_minor(it));
    if version >= NEEDED_VERSION {
        return Ok(());
    }
    Err(format!("{owner} has Vulkan {}, but {} is needed", spell(version), spell(NEEDED_VERSION)))
}

/// Turns a call's status into a failure that names the call.
pub(super) trait Named<T> {
    fn named(self, call: &'static str) -> Result<T, Failure>;
}

impl<T> Named<T> for VkResult<T> {
    fn named(self, call: &'static str) -> Result<T, Failure> {
        self.map_err(|status| {
            let (kind, meaning) = match status {
                vk::Result::ERROR_DEVICE_LOST => (
                    FailureKind::Fault,
                    ": the device was lost, as when a kernel runs past the system's time limit",
                ),
                vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
                    (FailureKind::OutOfMemory, "")
                }
                _ => (FailureKind::Other, ""),
            };
            Failure { call, kind, cause: format!("VK_{status:?}{meaning}") }
        })
    }
}
