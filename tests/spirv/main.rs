//! The SPIR-V that we write, for devices of every kind: that it is valid, that it leaves nothing
//! undefined, and which instructions it uses. Only `rounding` needs a device.

#[path = "../fuzz/case/mod.rs"]
#[allow(dead_code, reason = "nothing runs here")]
mod case;
#[path = "../device/examples.rs"]
mod examples;
#[path = "../fuzz/generate/mod.rs"]
mod generate;
#[path = "../ptx/workload.rs"]
#[allow(dead_code, reason = "nothing runs here")]
mod workload;

mod choices;
mod corpus;
mod guards;
mod profiles;
mod rounding;
mod skipping;
mod validity;

use skipping::skip;
