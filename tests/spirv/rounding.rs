//! Division, square root and multiply-add, which are rebuilt for Vulkan, against the host's.

use fastrand::Rng;
use tile_kernel::Error;
use tile_kernel::prelude::*;

const CASES: usize = 1 << 17;

#[tile_kernel]
fn rebuilt<T: Float>(operands: &Tensor<T, 2>, results: &mut Tensor<T, 2>) {
    let (i, shape) = (block_id(0), [1, 128]);
    let (x, y, z) =
        (operands.load([0, i], shape), operands.load([1, i], shape), operands.load([2, i], shape));
    results.store([0, i], x / y);
    results.store([1, i], x.abs().sqrt());
    results.store([2, i], x.mul_add(y, z));
}

macro_rules! check {
    ($test:ident $float:ident $bits:ident) => {
        #[test]
        fn $test() -> Result<(), Error> {
            let Ok(device) = Device::vulkan(0).map_err(crate::skip) else { return Ok(()) };
            let mut rng = Rng::with_seed(1);
            // Runs of ones and zeros come near ties, and a product less its own rounding cancels.
            let mut number = |wide: bool| {
                let fraction = (1 << ($float::MANTISSA_DIGITS - 1)) - 1;
                let run = fraction >> rng.u32(..$float::MANTISSA_DIGITS);
                let choices = [rng.$bits(..), rng.$bits(..), run, !run, run ^ rng.$bits(..8)];
                let top =
                    if wide { rng.$bits(..) } else { (rng.i32(-9..9) as $float + 0.5).to_bits() };
                $float::from_bits(top & !fraction | rng.choice(choices).unwrap() & fraction)
            };
            let case = |index: usize| {
                let [x, y, z] = [(); 3].map(|()| number(index % 2 == 0));
                [x, y, [z, -x * y, z * x * y, z * x * y * $float::EPSILON][index / 2 % 4]]
            };
            let cases: Vec<_> = (0..CASES).map(case).collect();
            let rows: Vec<_> = (0..3).flat_map(|row| cases.iter().map(move |it| it[row])).collect();
            let operands = Tensor::from_slice(&device, &rows, [3, CASES])?;
            let mut results = Tensor::zeros(&device, [3, CASES])?;
            launch!(rebuilt::<$float>(&operands, &mut results), grid = [CASES / 128])?;

            let results = results.to_vec()?;
            for (index, &[x, y, z]) in cases.iter().enumerate() {
                for (row, exact) in [x / y, x.abs().sqrt(), x.mul_add(y, z)].into_iter().enumerate()
                {
                    let got = results[row * CASES + index];
                    let same = got.to_bits() == exact.to_bits() || got.is_nan() && exact.is_nan();
                    let may_flush = [x, y, z, exact].iter().any(|it| it.is_subnormal());
                    assert!(
                        same || may_flush,
                        "row {row} of {x:e}, {y:e}, {z:e} is {got:e}, not {exact:e}"
                    );
                }
            }
            Ok(())
        }
    };
}

check!(singles_round_once f32 u32);
check!(doubles_round_once f64 u64);
