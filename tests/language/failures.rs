//! Assertions and panics that are decided on the device.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Failure};

use crate::{devices, get, vector};

#[track_caller]
fn failure(outcome: Result<(), Error>) -> Failure {
    match outcome {
        Err(Error::Failed(failure)) => *failure,
        other => panic!("expected a failure, but got {other:?}"),
    }
}

const ASSERTION_LINE: u32 = line!() + 3;
#[tile_fn]
fn root(x: Tile<f32>) -> Tile<f32> {
    assert!(x > 0.0, "{x} has no root");
    x.sqrt()
}

const CALL_LINE: u32 = line!() + 3;
#[tile_kernel]
fn roots(x: &mut Tensor<f32, 1>) {
    x.store([block_id(0)], root(x.load([block_id(0)], [2])));
}

#[test]
fn a_failure_has_its_place_stops_its_block_and_leaves_the_device_usable() -> Result<(), Error> {
    for device in devices() {
        let mut x = Tensor::from_slice(&device, &[4.0, 9.0, 16.0, -1.5, -2.0, 1.0, 25.0], [7])?;
        let error = launch!(roots(&mut x), grid = [4]).unwrap_err();
        let file = file!();
        assert_eq!(
            error.to_string(),
            format!(
                "`roots` failed at {file}:{ASSERTION_LINE}, in block [1, 0, 0], lane [1]: \
                 assertion failed: -1.5 has no root\n  called from {file}:{CALL_LINE}"
            )
        );
        assert_eq!(x.to_vec()?, [2.0, 3.0, 16.0, -1.5, -2.0, 1.0, 5.0]);

        // The padding is zero, which would fail.
        let mut x = Tensor::from_slice(&device, &[4.0, 9.0, 16.0], [3])?;
        launch!(roots(&mut x), grid = [3])?;
        assert_eq!(x.to_vec()?, [2.0, 3.0, 4.0]);
    }
    Ok(())
}

#[test]
fn of_many_blocks_the_first_is_reported() {
    #[tile_kernel]
    fn kernel() {
        assert!(block_id(0) < 3 || block_id(1) < 2 || block_id(2) < 1);
    }
    for device in devices() {
        let failure = failure(launch!(kernel(), grid = [20, 10, 4], device = &device));
        assert_eq!((failure.block, failure.lane), ([3, 2, 1], vec![]));
    }
}

#[test]
fn an_equality_shows_the_first_lane_that_differs() -> Result<(), Error> {
    #[tile_kernel]
    fn kernel(x: &Tensor<i8, 2>, y: &Tensor<i8, 1>) {
        let row = y.load([0], [3]);
        assert_ne!(row, 0);
        debug_assert!(row < 0, "only in {}", "debug builds");
        assert_eq!(x.load([0, 0], [40, 3]), row);
    }
    for device in devices() {
        let x = Tensor::from_slice(&device, &[-1, -2, -3, -1, -2, -7, 5, -2, -3], [3, 3])?;
        let y = Tensor::from_slice(&device, &[-1, -2, -3], [3])?;
        let Failure { message, lane, .. } = failure(launch!(kernel(&x, &y), grid = [1]));
        let expected = "`x.load([0, 0], [40, 3]) == row`; the values are -7 and -3";
        assert_eq!((message, lane), (format!("assertion failed: {expected}"), vec![1, 2]));

        let y = Tensor::from_slice(&device, &[1, 2, 3], [3])?;
        let message = failure(launch!(kernel(&x, &y), grid = [1])).message;
        assert_eq!(message.ends_with("only in debug builds"), cfg!(debug_assertions));
    }
    Ok(())
}

#[test]
fn a_panic_fails_only_where_it_is_reached() -> Result<(), Error> {
    #[tile_fn]
    fn weight(code: u32) -> u32 {
        match code {
            0 => 10,
            1 => 20,
            2 => unreachable!(),
            _ => panic!("no code {code:#x}"),
        }
    }
    #[tile_kernel]
    fn in_a_loop(x: &Tensor<u32, 1>, y: &mut Tensor<u32, 1>) {
        for k in 0..x.dim(0) {
            y.store([k], weight(get(x, k)));
        }
    }
    #[tile_kernel]
    fn in_a_map(x: &Tensor<u32, 1>, y: &mut Tensor<u32, 1>) {
        let weights = x.load([0], [4]).map(|code| {
            if code == 0 {
                panic!("padding counted");
            }
            assert!(code != 9, "nine is {code}");
            weight(code - 1)
        });
        y.store([0], weights);
    }
    for device in devices() {
        let codes = |codes: [u32; 3]| Tensor::from_slice(&device, &codes, [3]);
        let mut y = Tensor::zeros(&device, [3])?;
        let message = failure(launch!(in_a_loop(&codes([1, 26, 0])?, &mut y), grid = [1])).message;
        assert_eq!((&*message, y.to_vec()?), ("no code 0x1a", vec![20, 0, 0]));
        launch!(in_a_loop(&codes([0, 1, 0])?, &mut y), grid = [1])?;
        assert_eq!(y.to_vec()?, [10, 20, 10]);

        launch!(in_a_map(&codes([2, 2, 1])?, &mut y), grid = [1])?;
        for (code, expected) in
            [(3, "`unreachable!` was reached"), (9, "assertion failed: nine is 9")]
        {
            let outcome = launch!(in_a_map(&codes([1, code, 1])?, &mut y), grid = [1]);
            assert_eq!(failure(outcome).message, expected);
        }
        assert_eq!(y.to_vec()?, [20, 20, 10]);
    }
    Ok(())
}

#[test]
fn a_panic_that_constants_decide_is_a_mistake() {
    #[tile_fn]
    fn scale(x: f32, #[constant] mode: u8) -> f32 {
        #[unroll]
        for known in 0..2u8 {
            if mode == known {
                return x * 2.0;
            }
        }
        panic!("no mode {mode}")
    }
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 1>, #[constant] mode: u8) {
        let width = mode.checked_add(1).unwrap_or_else(|| panic!("too wide"));
        for k in 0..width as usize {
            x.store([k], scale(get(x, k), mode));
        }
    }
    let mut x = vector(&[1.0]);
    launch!(kernel(&mut x, 1), grid = [1]).unwrap();
    for (mode, expected) in [(2, "panicked: no mode 2"), (255, "panicked: too wide")] {
        let error = launch!(kernel(&mut x, mode), grid = [0]).unwrap_err();
        assert!(
            matches!(error, Error::Compile(_)) && error.to_string().contains(expected),
            "{error}"
        );
    }
}

#[test]
fn a_scan_a_graph_and_an_export_refuse_an_assertion() -> Result<(), Error> {
    #[tile_kernel]
    fn in_a_scan(x: &mut Tensor<f32, 1>) {
        x.store([0], x.load([0], [4]).scan_axis(0, 0.0, |a, b| a + root(b)));
    }
    let error = launch!(in_a_scan(&mut vector(&[1.0])), grid = [1]).unwrap_err();
    assert!(error.to_string().contains("cannot print, assert or panic at run time"), "{error}");

    for device in devices() {
        let x = Tensor::<f32, 1>::zeros(&device, [2])?;
        let graph = Graph::record(&device, x, |x| launch!(roots(x), grid = [1]));
        assert!(matches!(graph, Err(Error::Recording { action }) if action.contains("asserts")));
    }
    let compiled = compile!(roots(&mut vector(&[1.0])), target = Target::Sm90a)?;
    let exported = compiled.export(tempfile::tempdir().unwrap().path().join("roots"));
    assert!(matches!(exported, Err(Error::ExportLogs { .. })));
    Ok(())
}

#[test]
fn a_pipelined_product_can_fail_on_every_target() -> Result<(), Error> {
    #[tile_kernel]
    fn kernel(a: &Tensor<f16, 2>, c: &mut Tensor<f32, 2>, last: usize) {
        let (i, mut sum) = (block_id(0), zeros::<f32>([64, 64]));
        for k in 0..a.dim(1).div_ceil(64) {
            assert!(i + k <= last, "step {k}");
            sum = mma(a.load([i, k], [64, 64]), a.load([k, 0], [64, 64]), sum);
        }
        assert!(sum < 200.0, "the sum is {sum}");
        c.store([i, 0], sum);
    }
    for &target in Target::ALL {
        let device = Device::simulated(target, 0)?;
        let mut c = Tensor::zeros(&device, [128, 64])?;
        let mut run = |element: f32, last| {
            let a = Tensor::from_slice(&device, &[f16::from_f32(element); 1 << 14], [128, 128])?;
            launch!(kernel(&a, &mut c, last), grid = [2])
        };
        assert_eq!(failure(run(1.0, 1)).block, [1, 0, 0]);
        assert_eq!(failure(run(2.0, 2)).message, "assertion failed: the sum is 512");
        run(1.0, 2)?;
        assert_eq!(c.to_vec()?, [128.0; 128 * 64]);
    }
    Ok(())
}
