//! The simulator would notice if the compiler left out any of the matmul's synchronisation, or
//! miscomputed an address. So passing on it means something, and no barrier or wait is wasted.

use tile_codegen::{GpuCode, SlotSource};
use tile_ir::Lowered;
use tile_kernel::{Schedule, Target};
use tile_sim::{Arch, Error, Gpu, Space, ViolationKind};

use crate::workload::Workload::Matmul;

const SIZES: [usize; 3] = [128, 256, 128];

/// The matmul, with the slots that say how to launch altered copies of it.
fn matmul(stages: usize) -> GpuCode {
    let kernel = Lowered::new(Matmul(SIZES).compile(Target::Sm80).ir().clone()).unwrap();
    tile_codegen::compile(&kernel, Target::Sm80, &Schedule::default().with_stages(stages)).unwrap()
}

/// Runs `text` in place of the code's own, on tensors that each fill an allocation.
fn run(code: &GpuCode, text: &str) -> Result<(), Error> {
    let [m, k, n] = SIZES;
    let shapes = [[m, k], [k, n], [m, n]];
    let mut gpu = Gpu::new(Arch::Sm80);
    let function = gpu.load_module(text)?.function(&code.entry)?;
    function.set_max_dynamic_shared_bytes(code.shared_bytes as u32)?;
    let mut params = vec![0; function.param_bytes()];
    for (slot, param) in code.slots.iter().zip(function.params()) {
        let value = match slot.source {
            SlotSource::Address(tensor) => {
                let [rows, cols] = shapes[tensor.index()];
                let address = gpu.alloc(2 * rows * cols)?;
                gpu.memset(address, 0x11, 2 * rows * cols)?;
                address
            }
            SlotSource::Extent(tensor, axis) => shapes[tensor.index()][axis] as u64,
            SlotSource::Stride(tensor, axis) => [shapes[tensor.index()][1] as u64, 1][axis],
            SlotSource::Grid(_) => 1,
            other => panic!("one block of a matmul has no use for {other:?}"),
        };
        params[param.offset..][..param.size].copy_from_slice(&value.to_le_bytes()[..param.size]);
    }
    let block = [code.threads as u32, 1, 1];
    gpu.launch(&function, [1; 3], block, code.shared_bytes as u32, &params).map(drop)
}

/// For each of the first `most` lines with `opcode`, what goes wrong once `alter` has changed it.
fn violations(
    code: &GpuCode,
    opcode: &str,
    most: usize,
    alter: impl Fn(&str) -> String,
) -> Vec<ViolationKind> {
    let lines: Vec<_> = code.text.lines().collect();
    let chosen = (0..lines.len()).filter(|&at| lines[at].contains(opcode)).take(most);
    let violation = |at: usize| {
        let text =
            [lines[..at].join("\n"), alter(lines[at]), lines[at + 1..].join("\n")].join("\n");
        match run(code, &text) {
            Err(Error::Violation(violation)) => violation.kind,
            other => panic!("altering line {}, `{}`, gave {other:?}", at + 1, lines[at].trim()),
        }
    };
    let kinds: Vec<_> = chosen.map(violation).collect();
    assert!(!kinds.is_empty(), "there is no `{opcode}`");
    kinds
}

fn is_unsynchronised(kind: &ViolationKind) -> bool {
    use ViolationKind::{CopyInFlight, Race, UnwrittenRead};
    matches!(
        kind,
        Race { space: Space::Shared, .. }
            | CopyInFlight { space: Space::Shared, .. }
            | UnwrittenRead { space: Space::Shared, .. }
    )
}

#[test]
fn the_unaltered_matmul_runs() {
    for code in [2, 3].map(matmul) {
        assert_eq!(run(&code, &code.text), Ok(()));
    }
}

#[test]
fn each_missing_barrier_is_caught() {
    for code in [2, 3].map(matmul) {
        let kinds = violations(&code, "bar.sync", usize::MAX, |_| String::new());
        assert!(kinds.iter().all(is_unsynchronised), "{kinds:?}");
    }
}

#[test]
fn each_missing_wait_is_caught() {
    for code in [2, 3].map(matmul) {
        let kinds = violations(&code, "cp.async.wait", usize::MAX, |_| String::new());
        assert!(kinds.iter().all(is_unsynchronised), "{kinds:?}");
    }
}

#[test]
fn stray_addresses_are_caught() {
    let code = matmul(2);
    // Moves the instruction's last address a mebibyte on.
    let stray = |line: &str| {
        let (before, rest) = line.rsplit_once('+').unwrap();
        format!("{before}+1048576]{}", rest.split_once(']').unwrap().1)
    };
    let cases =
        [("cp.async.cg", Space::Global), ("ldmatrix", Space::Shared), ("st.global", Space::Global)];
    for (opcode, expected) in cases {
        let kinds = violations(&code, opcode, 1, stray);
        assert!(
            matches!(kinds[..], [ViolationKind::StrayAddress { space, .. }] if space == expected),
            "{opcode}: {kinds:?}"
        );
    }
}
