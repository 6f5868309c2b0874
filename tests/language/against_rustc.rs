//! Scalar helpers, compared with the same text as rustc runs it: on scalars, and through `map`.

use tile_kernel::prelude::*;

/// Every pair of some edge values, and then random pairs, both small and large.
fn inputs() -> Vec<(i32, i32)> {
    let edges = [i32::MIN, i32::MIN + 1, -7, -1, 0, 1, 2, 3, 7, 255, 256, i32::MAX - 1, i32::MAX];
    let mut random = fastrand::Rng::with_seed(1);
    let mut number =
        |at: usize| if at.is_multiple_of(3) { random.i32(..) } else { random.i32(-20..40) };
    let pairs = edges.into_iter().flat_map(|a| edges.map(|b| (a, b)));
    pairs.chain((0..130).map(|at| (number(at), number(at / 3)))).collect()
}

macro_rules! against_rustc {
    ($(fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        #[test]
        fn $name() {
            #[tile_fn]
            fn traced $parameters -> $result $body

            fn plain $parameters -> $result $body

            #[tile_kernel]
            fn on_scalars(x: &Tensor<(i32, i32), 1>, y: &mut Tensor<$result, 1>) {
                let (a, b) = x.load([block_id(0)], [1]).reshape([]);
                y.store([block_id(0)], traced(a, b));
            }

            #[tile_kernel]
            fn on_lanes(x: &Tensor<(i32, i32), 1>, y: &mut Tensor<$result, 1>) {
                y.store([block_id(0)], x.load([block_id(0)], [64]).map(|(a, b)| traced(a, b)));
            }

            let inputs = inputs();
            let count = inputs.len();
            for device in crate::devices() {
                let x = Tensor::from_slice(&device, &inputs, [count]).unwrap();
                let [mut each, mut mapped] = [(); 2].map(|()| Tensor::zeros(&device, [count]).unwrap());
                launch!(on_scalars(&x, &mut each), grid = [count]).unwrap();
                launch!(on_lanes(&x, &mut mapped), grid = [count.div_ceil(64)]).unwrap();
                let outputs = each.to_vec().unwrap().into_iter().zip(mapped.to_vec().unwrap());
                for (&(a, b), got) in inputs.iter().zip(outputs) {
                    assert_eq!(got, (plain(a, b), plain(a, b)), "for {a} and {b} on {device}");
                }
            }
        }
    )*};
}

const SEVEN: i32 = 7;
const PRIMES: [i32; 5] = [2, 3, 5, 7, 11];

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Point {
    x: i32,
    y: i32,
}

against_rustc! {
    fn while_with_simultaneous_assignment(a: i32, b: i32) -> u32 {
        let (mut a, mut b) = (a as u32, b as u32);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    fn early_returns(a: i32, b: i32) -> i32 {
        if a < 0 {
            if b < 0 {
                return -1;
            }
            let half = b / 2;
            if half > 9 {
                return half;
            }
        } else if a == b {
            return 0;
        }
        let rest = if b == 0 { return a } else { a % b.max(1) };
        rest ^ 5
    }

    fn loop_with_a_value(a: i32, b: i32) -> (i32, bool) {
        let (mut bits, mut count) = (a as u32, 0);
        let found = loop {
            if bits == 0 {
                break false;
            }
            if bits & 3 == (b & 3) as u32 {
                break true;
            }
            bits >>= 2;
            count += 1;
        };
        (count, found)
    }

    fn break_and_continue(a: i32, b: i32) -> i32 {
        let mut sum = 0;
        for k in (a % 8)..(b % 32) {
            sum += 1;
            if k % 3 == 0 {
                continue;
            }
            sum += if k == 13 { continue } else { k };
            if sum > 60 {
                sum -= 100;
                break;
            }
            sum += 2;
        }
        sum
    }

    fn labelled_loops(a: i32, b: i32) -> i32 {
        let mut trace = 0;
        'rows: for i in 0..(a & 7) {
            let mut j = 0;
            'columns: while j < (b & 7) {
                j += 1;
                for k in 0..3 {
                    trace += 1;
                    if i + k == 2 { continue 'columns; }
                    if j == 4 { continue 'rows; }
                    if i * j == 15 { break 'rows; }
                    if i == 4 && j == 2 && a > b { return -trace; }
                }
                trace += 100;
            }
            trace += 10_000;
        }
        trace
    }

    fn a_loop_that_only_returns(a: i32, b: i32) -> i32 {
        let mut n = a & 63;
        loop {
            if n % 7 == b & 3 {
                return n;
            }
            n += 1;
        }
    }

    fn labelled_block(a: i32, b: i32) -> i32 {
        let mut seen = 0;
        let value = 'search: {
            if a > b {
                break 'search 1;
            }
            seen += 10;
            if a == b {
                break 'search 2;
            }
            seen += 10;
            3
        };
        seen + value
    }

    fn shadowed_variables(a: i32, b: i32) -> i32 {
        let mut x = a & 15;
        for k in 0..4 {
            x += 1;
            {
                let x = x * 2 + k;
                if x > b {
                    break;
                }
            }
            x += 2;
        }
        x
    }

    fn match_on_integers(a: i32, b: i32) -> i32 {
        match a {
            0 => 10,
            1 | 2 | -1 => 11,
            SEVEN => 12,
            i32::MIN => return 13,
            n @ 3..=20 if n > b => n * 2,
            -900..-5 => 14,
            21..256 => b,
            n @ 256.. if n % 2 == 0 => n / 2,
            _ => 15,
        }
    }

    fn match_on_tuples(a: i32, b: i32) -> i32 {
        let pair = (a % 3, b % 3);
        let first = match pair {
            (0, 0) => 100,
            (0, n) | (n, 0) => n,
            (1 | 2, ..) => 200,
            _ => 300,
        };
        let second = match (a < b, b as u8) {
            (true, 0..=127) => 1000,
            (true, 128..) => 2000,
            (false, low) => low as i32,
        };
        first + second + matches!([a, b], [1..=9, _] | [_, 0]) as i32
    }

    fn match_in_a_loop(a: i32, b: i32) -> i32 {
        let (mut program, mut value) = (a as u32, b % 100);
        while let step @ 1.. = program & 7 {
            program >>= 3;
            value += match step {
                1 => continue,
                2 => break,
                3 => {
                    if value < 0 { continue; }
                    value / 2
                }
                4 if value > 5 => return 0,
                _ => step as i32,
            };
        }
        value
    }

    fn if_let_and_let_else(a: i32, b: i32) -> i32 {
        let (0..=9, tens) = (a, b / 10) else { return -1 };
        if let small @ -2..=2 = tens && a > 2 { small * a } else { 99 }
    }

    fn stepped_ranges(a: i32, b: i32) -> [i32; 4] {
        let mut sums = [0; 4];
        let (low, high, step) = (a as i8, b as i8, (a & 31) as usize + 9);
        for k in (low..high).step_by(step) {
            sums[0] = sums[0] / 2 + k as i32;
        }
        for k in (low..=high).rev().step_by(17) {
            sums[1] = sums[1] / 2 + k as i32;
        }
        for k in (a as u8..=b as u8).step_by(step).rev() {
            sums[2] = sums[2] / 2 + k as i32;
        }
        for k in (a & 7).. {
            if k * k > b & 63 {
                break;
            }
            sums[3] += k;
        }
        sums
    }

    fn loops_over_arrays(a: i32, b: i32) -> i32 {
        let mut total = 0;
        for (at, prime) in PRIMES.into_iter().enumerate() {
            if at == 1 {
                continue;
            }
            if a % prime == 0 {
                continue;
            }
            if b % prime == 1 {
                break;
            }
            if b == prime {
                return -prime;
            }
            total += prime;
        }
        let mut parts = [a % 5, b % 5, 1];
        for part in &mut parts {
            if *part < 0 {
                *part = 9;
            }
        }
        for part in parts.iter().rev() {
            total = total * 10 + *part;
        }
        total
    }

    fn arrays_at_run_time_indices(a: i32, b: i32) -> i32 {
        let (i, j) = (a as u32 as usize % 3, b as u32 as usize % 2);
        let mut grid = [[1, 2], [3, 4], [5, 6]];
        grid[i][j] += PRIMES[i + j];
        grid[2 - i][0] = 0;
        (grid[0][j], grid[i][1]) = (grid[i][1], grid[0][j]);
        let mut digits = 0;
        for k in 0..6 {
            digits = digits * 16 + grid[k / 2][k % 2];
        }
        digits
    }

    fn structs(a: i32, b: i32) -> Point {
        let mut at: Point = Point { x: a % 9, y: 1 };
        while at.x > 0 {
            at.y *= 2;
            at = if at.y > b { Point { x: at.x - 2, ..at } } else { Point { x: at.x - 1, y: at.y + 1 } };
        }
        match at {
            Point { x: 0, y } => Point { x: y, y: 0 },
            Point { x, y: 1..=8 } if x < -1 => Point { x, y: x },
            other => other,
        }
    }

    fn closures_with_returns(a: i32, b: i32) -> i32 {
        let sign = |x: i32| -> i32 {
            if x < 0 {
                return -1;
            }
            (x > 0) as i32
        };
        sign(a) * 10 + sign(b)
    }

    fn casts_and_floats(a: i32, b: i32) -> (u8, i64, i16) {
        let ratio = f32::max(a as f32 / b as f32, -9.5);
        let class = match ratio {
            ..0.0 => -1.0,
            0.0..=1.0 => ratio * 256.0,
            _ => 1e30,
        };
        (class as u8, (a as u32 as i64) << std::cmp::min(b & 31, 15), ratio as i16)
    }
}
