//! Lists the machine's devices and what each can do, or why it cannot be used.

use tile_kernel::{Device, DeviceFeature, Error, VulkanProfile};

fn main() -> Result<(), Error> {
    let best = Device::best()?;
    for device in Device::all() {
        match device {
            Ok(device) => describe(&device, device == best),
            Err(error) => println!("{error}"),
        }
    }
    Ok(())
}

fn describe(device: &Device, is_best: bool) {
    let software = if device.is_simulated() { ", in software" } else { "" };
    println!("{device}{software}{}", if is_best { ", which `Device::best()` opens" } else { "" });
    match (device.target(), device.vulkan_profile()) {
        (_, Some(profile)) => describe_vulkan(profile),
        (Some(target), None) => {
            println!("  target:        {target}");
            println!("  shared memory: {} KiB", target.shared_memory() / 1024);
        }
        (None, None) => {
            let threads = std::thread::available_parallelism().map_or(1, usize::from);
            println!("  threads:       {threads}");
        }
    }
    if let Some((major, minor)) = device.driver_version() {
        println!("  driver:        CUDA {major}.{minor}");
    }
}

fn describe_vulkan(profile: &VulkanProfile) {
    let list = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
    let features = |has| {
        let chosen = DeviceFeature::ALL.iter().filter(|&&it| profile.features.contains(it) == has);
        list(chosen.map(|feature| feature.name().into()).collect())
    };
    let matrices = (profile.matrices.iter()).map(|it| {
        format!("{}x{}x{} {} into {}", it.rows, it.columns, it.depth, it.operand, it.sum)
    });
    println!("  subgroup size: {}", profile.subgroup_size);
    println!("  block size:    up to {} threads", profile.max_threads);
    println!("  shared memory: {} KiB", profile.shared_bytes / 1024);
    println!("  matrices:      {}", list(matrices.collect()));
    println!("  has:           {}", features(true));
    println!("  lacks:         {}", features(false));
}
