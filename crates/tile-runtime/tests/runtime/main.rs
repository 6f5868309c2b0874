//! The runtime through its public interface, on the CPU and, with the feature `sim`, the simulator.

mod devices;
mod launches;
mod tensors;

use tile_runtime::{Device, Element, ElementType};

fn devices() -> Vec<Device> {
    vec![
        Device::cpu(),
        #[cfg(feature = "sim")]
        Device::simulated(tile_runtime::Target::Sm80, 1).unwrap(),
    ]
}

/// A compound element with padding.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct Particle {
    kind: u8,
    mass: f32,
}

// SAFETY: this is the layout that `repr(C)` gives.
unsafe impl Element for Particle {
    const TYPE: &'static ElementType =
        &ElementType::Compound { size: 8, parts: &[(0, u8::TYPE), (4, f32::TYPE)] };
}

/// Checks the variant of an error, and that both `Display` and `Debug` say these words.
#[macro_export]
macro_rules! assert_error {
    ($result:expr, $pattern:pat, $words:expr) => {{
        let error = $result.map(drop).unwrap_err();
        assert!(matches!(error, $pattern) && error.to_string().contains($words), "{error}");
        assert_eq!(format!("{error:?}"), error.to_string());
    }};
}
