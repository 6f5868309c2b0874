//! The matmul example, whose result depends on no tile size, view or schedule.

use tile_kernel::prelude::*;

use crate::examples::matmul;
use crate::harness::Placement::{self, Dense, Pitched, Transposed};
use crate::harness::{
    Array, Guarded, Outcome, Value, covering, in_several_orders, on_each_device, sizes_around,
};

#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// `m`, `k` and `n`.
    pub sizes: [usize; 3],
    pub placements: [Placement; 3],
    pub schedule: Schedule,
}

impl Case {
    pub fn of(sizes: [usize; 3]) -> Case {
        Case { sizes, placements: [Dense; 3], schedule: Schedule::default() }
    }

    pub fn check<T: Value + Float, const BM: usize, const BN: usize, const BK: usize>(
        self,
        device: &Device,
    ) -> Outcome {
        let Case { sizes: [m, k, n], placements, schedule } = self;
        let (left, right) = (Array::integers([m, k], 3, 1), Array::integers([k, n], 3, 2));
        let mut a = Guarded::input(device, &left, placements[0]);
        let mut b = Guarded::input(device, &right, placements[1]);
        let mut c = Guarded::output(device, [m, n], placements[2]);
        launch!(
            matmul::<T, BM, BN, BK>(&a.view(), &b.view(), &mut c.view()),
            grid = covering([m, n], [BM, BN]),
            schedule = schedule
        )?;
        c.assert_equals(&left.times(&right), ([BM, BN, BK], self));
        Ok(())
    }
}

#[test]
fn at_every_size() -> Outcome {
    on_each_device(|device| {
        for size in sizes_around(32) {
            for sizes in [[size, 32, 32], [32, size, 32], [32, 32, size], [size; 3]] {
                for placement in [Dense, Pitched] {
                    let case = Case { placements: [placement; 3], ..Case::of(sizes) };
                    case.check::<f16, 32, 32, 32>(device)?;
                }
            }
        }
        Ok(())
    })
}

#[test]
fn for_every_float_type() -> Outcome {
    on_each_device(|device| {
        for case in [[64, 96, 32], [33, 70, 41]].map(Case::of) {
            case.check::<bf16, 32, 32, 32>(device)?;
            case.check::<f32, 32, 32, 16>(device)?;
            case.check::<f64, 32, 32, 16>(device)?;
        }
        Ok(())
    })
}

#[test]
fn from_no_trips_to_more_than_the_pipeline_holds() -> Outcome {
    in_several_orders(|device| {
        for schedule in (1..=4).map(|stages| Schedule::default().with_stages(stages)) {
            for trips in 0..=6_usize {
                for k in [32 * trips, (32 * trips).saturating_sub(5)] {
                    let case = Case { sizes: [32, k, 32], placements: [Pitched; 3], schedule };
                    case.check::<f16, 32, 32, 32>(device)?;
                }
            }
        }
        Ok(())
    })
}

#[test]
fn through_every_view() -> Outcome {
    on_each_device(|device| {
        let mixed = [[Dense, Transposed, Dense], [Transposed, Dense, Dense]];
        for placements in Placement::ALL.map(|placement| [placement; 3]).into_iter().chain(mixed) {
            for sizes in [[32, 96, 64], [35, 70, 41]] {
                Case { placements, ..Case::of(sizes) }.check::<f16, 32, 64, 32>(device)?;
            }
        }
        Ok(())
    })
}

#[test]
fn under_every_schedule() -> Outcome {
    on_each_device(|device| {
        for (warps, stages, group) in
            [(1, 2, 1), (2, 3, 2), (4, 1, 3), (8, 4, 8), (16, 8, 2), (32, 2, 1)]
        {
            let schedule =
                Schedule::default().with_warps(warps).with_stages(stages).with_group(group);
            Case { schedule, ..Case::of([136, 72, 72]) }.check::<f16, 64, 64, 32>(device)?;
        }
        Ok(())
    })
}

#[test]
fn with_any_tile() -> Outcome {
    on_each_device(|device| {
        Case::of([3, 5, 2]).check::<f16, 1, 1, 1>(device)?;
        Case::of([11, 13, 9]).check::<f16, 5, 3, 7>(device)?;
        let case = Case::of([104, 88, 184]);
        case.check::<f16, 16, 8, 16>(device)?;
        case.check::<f16, 48, 176, 24>(device)?;
        case.check::<f16, 96, 96, 48>(device)?;
        case.check::<f16, 128, 256, 32>(device)
    })
}

#[test]
fn with_the_tile_of_the_example() -> Outcome {
    on_each_device(|device| {
        for b in [Dense, Transposed] {
            for sizes in [[128, 320, 128], [136, 200, 120], [129, 65, 127]] {
                let case = Case { placements: [Dense, b, Dense], ..Case::of(sizes) };
                case.check::<f16, 128, 128, 64>(device)?;
            }
        }
        Ok(())
    })
}

#[test]
fn with_unequal_inner_extents_the_excess_is_padding() -> Outcome {
    on_each_device(|device| {
        for (a_cols, b_rows) in [(72, 40), (40, 72), (64, 32), (37, 45), (45, 37), (8, 0)] {
            // An infinity in the excess would make NaN if it were multiplied by a zero.
            let inner = a_cols.min(b_rows);
            let (left, right) =
                (Array::integers([32, inner], 3, 1), Array::integers([inner, 32], 3, 2));
            let long_left =
                Array::from_fn(
                    [32, a_cols],
                    |at| if at[1] < inner { left[at] } else { f64::INFINITY },
                );
            let long_right =
                Array::from_fn(
                    [b_rows, 32],
                    |at| if at[0] < inner { right[at] } else { f64::INFINITY },
                );
            let [mut a, mut b] =
                [&long_left, &long_right].map(|x| Guarded::input(device, x, Dense));
            let mut c = Guarded::output(device, [32, 32], Dense);
            launch!(matmul::<f16, 32, 32, 32>(&a.view(), &b.view(), &mut c.view()), grid = [1, 1])?;
            c.assert_equals(&left.times(&right), (a_cols, b_rows));
        }
        Ok(())
    })
}
