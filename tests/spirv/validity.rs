//! What `spirv-val` says.

use std::process::Command;

use crate::corpus::MODULES;

#[test]
fn every_module_is_valid_for_vulkan() {
    if let Err(error) = Command::new("spirv-val").arg("--version").output() {
        return crate::skip(format!("spirv-val: {error}"));
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("module.spv");
    for (name, code) in &*MODULES {
        std::fs::write(&path, bytemuck::cast_slice(&code.spirv.as_ref().unwrap().words)).unwrap();
        let mut command = Command::new("spirv-val");
        let output = command.args(["--target-env", "vulkan1.3"]).arg(&path).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && message.is_empty(), "{name}: {message}");
    }
}
