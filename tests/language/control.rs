//! Branches, loops and jumps, where they meet constants, tiles and tensors.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::get;

#[test]
fn run_time_branches_merge_values_and_variables() {
    for (flag, expected) in [(1, [11, 12, 3, 1, 1]), (0, [5, 5, 4, 0, 2]), (-1, [5, 5, 9, 0, 2])] {
        let y = run!(x: i32 = [flag], y: [i32; 5], {
            let flag = get(x, 0);
            let (mut tile, mut pair) = (5, (2, 1));
            let value = if flag > 0 {
                tile = arange(2).cast::<i32>() + 11;
                (pair.0, pair.1) = (pair.1, pair.0);
                y.store([3], 1);
                3
            } else if flag == 0 {
                flag + 4
            } else {
                9
            };
            y.store([0], tile);
            y.store([2], value);
            y.store([4], pair.0);
        });
        assert_eq!(y, expected);
    }
}

#[tile_fn]
fn mark(y: &mut Tensor<u8, 1>, at: usize, result: bool) -> bool {
    y.store([at], 1);
    result
}

#[test]
fn logical_operators_short_circuit() {
    let y = run!(x: bool = [true, false], y: [u8; 6], {
        let (yes, no) = (get(x, 0), get(x, 1));
        let results = [no && mark(y, 0, yes), yes && mark(y, 1, no), yes || mark(y, 2, no)];
        if !results[0] && !results[1] && results[2] && (no || mark(y, 3, true)) {
            y.store([4], 1);
        }
        if never() && mark(y, 5, yes) {
            y.store([5], 2);
        }
    });
    assert_eq!(y, [0, 1, 0, 1, 1, 0]);
}

fn never() -> bool {
    false
}

#[test]
fn a_branch_on_a_constant_is_decided_at_compile_time() {
    const WIDE: bool = true;
    let y = run!(x: f16 = [f16::ONE; 8], y: [f16; 1], {
        #[constant]
        let mut n = if WIDE { 2 } else { 1 };
        #[unroll]
        for step in 0..4 {
            if step % 2 == 0 {
                n += 2;
            }
        }
        let tile = if n == 6 { x.load([0], [n]) } else { x.load([0], [0]) };
        #[cfg(any())]
        y.store([0], missing);
        y.store([0], if WIDE { tile.sum_axis(0) } else { 0.5 });
    });
    assert_eq!(y, [f16::from_f32(6.0)]);
}

#[test]
fn a_loop_variable_takes_the_shape_that_the_body_gives_it() {
    for (len, expected) in [(0, [1.0, 1.0, 0.0]), (5, [11.0, 8.0, 3.0])] {
        let y = run!(x: f32 = [1.0, 2.0, 3.0, 5.0, 6.0][..len], y: [f32; 3], {
            let (mut sum, mut copy) = (1.0, 1.0);
            let mut trips = 0;
            for k in 0..x.dim(0).div_ceil(2) + 1 {
                copy = sum;
                sum += x.load([k], [2]);
                if k > 0 {
                    trips += 1;
                }
            }
            y.store([0], copy);
            y.store([2], trips as f32);
        });
        assert_eq!(y, expected);
    }
}

#[test]
fn ranges_are_rusts() {
    let y = run!(x: u8 = [250, 255], y: [i32; 3], {
        let (mut inclusive, mut backwards, mut nested) = (0, 0, 0);
        for k in get(x, 0)..=get(x, 1) {
            inclusive += k as i32;
        }
        for _ in get(x, 1)..=get(x, 0) {
            backwards += 1;
        }
        for i in -2..3 {
            for j in i..=2 {
                nested += j;
            }
        }
        y.store([0], inclusive);
        y.store([1], backwards);
        y.store([2], nested);
    });
    assert_eq!(y, [1515, 0, 10]);
}

#[test]
fn return_ends_a_block() {
    for (stop, expected) in [(0, [0, 0, 0, 0]), (2, [1, 1, 0, 0]), (9, [1, 1, 1, 7])] {
        let y = run!(x: usize = [stop], y: [u8; 4], {
            for k in 0..3 {
                if k == get(x, 0) {
                    return;
                }
                y.store([k], 1);
            }
            y.store([3], 7);
        });
        assert_eq!(y, expected);
    }
}

#[tile_fn]
fn store_if_positive(y: &mut Tensor<i32, 1>, at: usize, value: i32, stores: &mut i32) {
    y.store([at], if value <= 0 { return } else { value });
    *stores += 1;
}

#[test]
fn a_jump_skips_the_rest_of_its_own_statement() {
    let y = run!(x: i32 = [4, -5, 6], y: [i32; 4], {
        let mut stores = 0;
        y.store([0], full([4], 9));
        for k in 0..3 {
            store_if_positive(y, k, get(x, k), &mut stores);
        }
        y.store([3], stores);
    });
    assert_eq!(y, [4, 9, 6, 2]);
}

#[test]
fn tiles_are_carried_through_loops_that_end_early() {
    let y = run!(x: f32 = [1.0, 2.0, 3.0, 4.0, 50.0, 6.0, 7.0], y: [f32; 4], {
        let mut sum = 0.0;
        for k in 0..4 {
            let tile = x.load([k], [2]);
            if (tile > 9.0).any() {
                break;
            }
            sum += tile;
        }
        y.store([0], sum);
        let mut grown = x.load_or([0], [2], 0.0);
        let last = loop {
            grown *= 3.0;
            if grown.sum_axis(0) > 20.0 {
                break grown + 1.0;
            }
        };
        y.store([1], last);
    });
    assert_eq!(y, [4.0, 6.0, 10.0, 19.0]);
}

#[tile_fn]
#[constant]
fn first_factor(#[constant] n: usize) -> usize {
    #[unroll]
    for factor in 2..n {
        if n.is_multiple_of(factor) {
            return factor;
        }
    }
    n
}

#[test]
fn unrolled_loops_jump_at_compile_time() {
    let y = run!(x: usize = [5], y: [usize; 4], {
        #[constant]
        let mut width = 1;
        #[unroll]
        while width < 5 {
            width *= 2;
        }
        #[constant]
        let mut stack = Vec::from([1, 2, 3, 4]);
        #[unroll]
        while let Some(top) = stack.pop() {
            match top {
                4 => continue,
                1 => break,
                _ => width += top,
            }
        }
        y.store([0], full([width], 1).sum_axis(0));
        y.store([1], full([first_factor(35)], 1).sum_axis(0));
        let mut total = 0;
        #[unroll]
        for k in (0..40).step_by(2) {
            if k > get(x, 0) {
                break;
            }
            total += full([k + 1], 1).sum_axis(0);
        }
        y.store([2], total);
        y.store([3], #[unroll] loop { break 3 });
    });
    assert_eq!(y, [13, 5, 9, 3]);
}

#[derive(Clone, Copy)]
enum Finish {
    Keep,
    Scale(f32),
    Pad { width: usize },
}

#[tile_fn]
fn finish(x: Tile<f32>, #[constant] how: Finish, #[constant] floor: Option<f32>) -> Tile<f32> {
    let x = match how {
        Finish::Keep => return x,
        Finish::Scale(by) if x > 2.0 => x * by,
        Finish::Scale(_) => 0.0,
        Finish::Pad { width } => x.broadcast([width]).sum_axis(0),
    };
    let Some(floor) = floor else { return x };
    x.max(floor)
}

#[test]
fn a_match_on_a_constant_is_plain_rust() {
    let y = run!(x: f32 = [3.0], y: [f32; 6], {
        let three = get(x, 0);
        y.store([0], finish(three, Finish::Keep, Some(9.0)));
        y.store([1], finish(three, Finish::Scale(2.0), None));
        y.store([2], finish(three - 2.0, Finish::Scale(2.0), Some(-1.0)));
        y.store([3], finish(three, Finish::Pad { width: 4 }, Some(9.0)));
        let lanes = match ("wide", x.load([0], [2]).shape()[0]) {
            ("narrow", _) => unreachable!(),
            (_, n @ 1..4) => 2 * n,
            _ => 0,
        };
        y.store([4], full([lanes], three).sum_axis(0));
        y.store([5], if let Some(bias) = Some(three) { bias } else { 0.0 });
    });
    assert_eq!(y, [3.0, 6.0, 0.0, 12.0, 12.0, 3.0]);
}

#[test]
fn a_for_stays_counted_unless_it_can_end_early() -> Result<(), Error> {
    #[tile_kernel]
    fn product(a: &Tensor<f16, 2>, c: &mut Tensor<f32, 2>, #[constant] may_stop: bool) {
        let mut acc = zeros::<f32>([64, 64]);
        for k in (0..a.dim(1) / 32).rev() {
            acc = mma(a.load([0, k], [64, 32]), a.load([k, 0], [32, 64]), acc);
            if may_stop && k == block_id(0) {
                break;
            }
        }
        c.store([0, 0], acc);
    }
    let a = Tensor::zeros(&Device::cpu(), [256, 256])?;
    let mut c = Tensor::zeros(&Device::cpu(), [64, 64])?;
    for may_stop in [false, true] {
        let code = compile!(product(&a, &mut c, may_stop), target = Target::Sm80)?;
        let mut ends_early = false;
        code.ir().walk(tile_ir::Kernel::BODY, &mut |op| ends_early |= op.kind.name() == "loop");
        assert_eq!(ends_early, may_stop, "{}", code.ir());
    }
    Ok(())
}

#[test]
fn dividing_a_constant_by_zero_is_total() {
    let y = run!(x: i32 = [0], y: [i32; 3], {
        let [zero, minus_one] = [x.load([0], [1]).shape()[0] as i32 - 1, -1];
        y.store([0], 7 / zero + 1);
        y.store([1], 7 % zero);
        y.store([2], i32::MIN / minus_one);
    });
    assert_eq!(y, [1, 7, i32::MIN]);
}

#[test]
fn an_index_past_an_array_reads_zero_and_writes_nothing() {
    let y = run!(x: usize = [2], y: [i32; 3], {
        let mut pair = [5, 6];
        pair[get(x, 0)] = 9;
        y.store([0], pair[get(x, 0)]);
        y.store([1], pair[0]);
        y.store([2], pair[1]);
    });
    assert_eq!(y, [0, 5, 6]);
}

#[test]
fn variables_of_one_spelling_from_different_macros_stay_apart() {
    macro_rules! count_beside {
        ($theirs:ident) => {
            run!(x: i32 = [3], y: [i32; 2], {
                let mut $theirs = 0;
                let mut n = 100;
                for _ in 0..get(x, 0) {
                    $theirs += 1;
                    n += 2;
                }
                y.store([0], $theirs);
                y.store([1], n);
            })
        };
    }
    assert_eq!(count_beside!(n), [3, 106]);
}

#[derive(PartialEq)]
enum Side {
    Left,
    Right,
}

#[tile_fn]
fn weight(#[constant] side: &Side, k: u8, x: f16) -> f16 {
    const WEIGHTS: [f32; 2] = [0.5, 4.0];
    let mut sum = 0.0;
    for &weight in WEIGHTS.iter() {
        sum += weight;
    }
    match (side, k) {
        (Side::Left, _) => sum as f16,
        (Side::Right, b'a'..=b'z') => 0.25,
        (Side::Right, _) => x,
    }
}

#[test]
fn a_pattern_can_mix_constants_and_run_time_values() {
    let y = run!(x: u8 = *b"a0", y: [f16; 3], {
        y.store([0], weight(&Side::Left, get(x, 0), f16::ONE));
        y.store([1], weight(&Side::Right, get(x, 0), f16::ONE));
        y.store([2], weight(&Side::Right, get(x, 1), f16::ONE));
    });
    assert_eq!(y, [4.5, 0.25, 1.0].map(f16::from_f32));
}

#[test]
fn unrolled_loops_nest_and_leave_the_kernel() {
    let y = run!(x: i32 = [1, 2], y: [i32; 6], {
        let limits = [0, 1].map(|k| get(x, k));
        #[unroll]
        'rows: for row in 0..3 {
            for (column, limit) in limits.into_iter().enumerate() {
                if limit == row as i32 + 1 && column == 1 {
                    continue 'rows;
                }
                if row == 2 && limit == 2 {
                    return;
                }
                let value = if column == 0 {
                    if limit > 5 {
                        break;
                    }
                    limit + 10
                } else {
                    limit
                };
                y.store([2 * row + column], value);
            }
        }
        y.store([0], 0);
    });
    assert_eq!(y, [11, 2, 11, 0, 11, 0]);
}

#[test]
fn lanes_follow_pointers_for_as_long_as_each_needs() {
    let y = run!(x: usize = [1, 2, 2, 0, 3], y: [usize; 5], {
        let depths = arange(5).map(|mut node| {
            let mut depth = 0;
            loop {
                let parent = x.gather([node]);
                if parent == node {
                    return depth;
                }
                (node, depth) = (parent, depth + 1);
            }
        });
        y.store([0], depths);
    });
    assert_eq!(y, [2, 1, 0, 3, 4]);
}
