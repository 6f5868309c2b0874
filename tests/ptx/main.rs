//! The quality of the GPU code: what it moves and waits for on the simulator, which instructions it
//! uses, and what NVIDIA's tools make of it. These are proxies for speed, not times.

#[path = "../device/examples.rs"]
mod examples;
mod sass;
mod workload;

mod assembly;
mod counters;
mod faults;
mod text;
