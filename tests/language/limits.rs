//! A kernel past a stated limit is refused at its line, within a cap on memory and time.

use std::process::Command;

use tile_kernel::prelude::*;
use tile_kernel::{Error, Mistake};

use crate::{devices, vector};

/// Nests `5 * levels` deep.
#[tile_fn]
fn nest(x: &Tensor<u32, 1>, mut sum: Tile<u32>, #[constant] levels: usize) -> Tile<u32> {
    if levels == 0 {
        return sum + x.load([0], [1]);
    }
    let n = x.dim(0);
    for _ in 0..n {
        if n > 0 {
            for _ in 0..n {
                if n < 2 {
                    for _ in 0..n {
                        sum = nest(x, sum, levels - 1);
                    }
                }
            }
        }
    }
    sum
}

#[tile_fn]
fn recurse(x: Tile<u32>, #[constant] calls: usize) -> Tile<u32> {
    if calls == 1 { x + 1 } else { recurse(x, calls - 1) }
}

#[tile_kernel]
fn grow(x: &Tensor<u32, 1>, y: &mut Tensor<u32, 1>, #[constant] way: u8, #[constant] n: usize) {
    let mut tile = x.load([0], [1]);
    match way {
        0 => tile = nest(x, tile, n),
        1 => tile = recurse(tile, n),
        2 => tile += tile.reshape([1; 8]).insert_axis(0).sum(),
        3 => tile += zeros::<u32>([n, n, n]).sum(),
        4 => tile += (zeros::<u32>([n, 1]) + zeros::<u32>([n])).sum(),
        5 => tile += mma(zeros::<u32>([n, 1]), zeros::<u32>([1, n]), 0).sum(),
        6 => tile += stack(0, [x.load([0], [n]); 2]).sum(),
        7 => tile += tile.histogram(n).sum(),
        8 => tile += table([1_u32].repeat(n)).sum(),
        9 =>
        {
            #[unroll]
            for _ in 0..n {}
        }
        _ =>
        {
            #[unroll]
            for _ in 0..n {
                tile = tile.pow(tile);
            }
        }
    }
    y.store([0], tile);
}

/// Runs the test `name` again, with 2 GiB of addresses and 60 s of processor time. Gives whether
/// this is that run.
fn is_capped(name: &str) -> bool {
    if std::env::var_os("CAPPED").is_some() || !cfg!(target_os = "linux") {
        return true;
    }
    let mut child = Command::new("sh");
    child.args(["-c", r#"ulimit -v 2097152 && ulimit -t 60 && exec "$0" --exact "$1""#]);
    child.arg(std::env::current_exe().unwrap()).arg(name).env("CAPPED", "1");
    let output = child.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}\n{output:?}");
    false
}

#[test]
fn each_limit_is_refused_at_its_line() {
    if !is_capped("limits::each_limit_is_refused_at_its_line") {
        return;
    }
    let elements = "a tile has at most 16777216 elements";
    for (way, n, said, line) in [
        (0, 60, "nested more than 256 deep", "for _ in 0..n"),
        (1, 65, "nested more than 64 deep", "recurse(x, calls - 1)"),
        (2, 0, "at most 8 axes", "insert_axis"),
        (3, 1 << 32, elements, "[n, n, n]"),
        (4, 1 << 24, elements, "zeros::<u32>([n])"),
        (5, 1 << 24, elements, "mma"),
        (6, 1 << 24, elements, "stack"),
        (7, usize::MAX, elements, "histogram"),
        (8, 65_537, "65536", "table"),
        (9, usize::MAX, "more than 65536 iterations", "for _ in 0..n {}"),
        (10, 60_000, "more than 262144 operations", "pow"),
    ] {
        let outcome = launch!(grow(&vector(&[1]), &mut vector(&[0]), way, n), grid = [1]);
        assert_refused(outcome, said, line);
    }
}

#[track_caller]
fn assert_refused(outcome: Result<(), Error>, said: &str, line: &str) {
    let Err(Error::Compile(mistakes)) = outcome else { panic!("{said}: {outcome:?}") };
    let [mistake] = mistakes.items() else { panic!("{mistakes}") };
    let at = mistakes.sources().location(mistake.span).unwrap().start.line;
    let source = include_str!("limits.rs").lines().nth(at as usize - 1).unwrap();
    assert_eq!(mistake.kind, Mistake::Limit);
    assert!(mistakes.to_string().contains(said) && source.contains(line), "{mistakes}");
}

/// Each way is within the language's limits, but past some back end's.
#[tile_kernel]
fn outgrow(x: &Tensor<u32, 1>, y: &mut Tensor<u32, 1>, #[constant] way: u8) {
    match way {
        0 => y.store([0], x.load([0], [1 << 24]).sort_axis(0)),
        1 => {
            let square = x.load([0], [1 << 14]).reshape([128, 128]).cast::<f64>().cast::<u64>();
            y.store([0], mma(square, square, 0).sum().cast::<u32>());
        }
        2 => {
            let mut tile = x.load([0], [1 << 13]);
            #[unroll]
            for _ in 0..20_000 {
                tile = tile * tile + 1;
            }
            y.store([0], tile);
        }
        3 => {
            let mut tiles = [x.load([0], [1 << 24]).cast::<u64>(); 24];
            for _ in 0..x.dim(0) {
                #[unroll]
                for k in 0..24 {
                    tiles[k] *= tiles[(k + 1) % 24];
                }
            }
            y.store([0], tiles[0].cast::<u32>());
        }
        _ => {
            let mut tile = x.load([0], [4]);
            #[unroll]
            for k in 1..300_usize {
                tile = tile * 3 + x.slice([k..]).load([0], [4]);
            }
            y.store([0], tile.sum());
        }
    }
}

#[test]
fn each_limit_of_a_back_end_is_refused_at_its_line() {
    if !is_capped("limits::each_limit_of_a_back_end_is_refused_at_its_line") {
        return;
    }
    let (x, mut y) = (vector(&[1]), vector(&[0]));
    for (way, said, line) in [
        (0, "the limit is 1024", "sort_axis"),
        (1, "the limit is 32768", "mma"),
        (2, "over 500000 instructions", "tile * tile"),
    ] {
        let schedule = Schedule::default().with_warps(1);
        assert_refused(
            compile!(outgrow(&x, &mut y, way), target = Target::Sm80, schedule).map(drop),
            said,
            line,
        );
    }
    for (way, said, line) in [(3, "on each CPU thread", "*="), (4, "over 256", "tile")] {
        assert_refused(launch!(outgrow(&x, &mut y, way), grid = [1]), said, line);
    }
}

#[test]
fn the_deepest_nesting_and_recursion_run() -> Result<(), Error> {
    for device in devices() {
        let x = Tensor::from_slice(&device, &[1], [1])?;
        for (way, n) in [(0, 51), (1, 64)] {
            let mut y = Tensor::zeros(&device, [1])?;
            launch!(grow(&x, &mut y, way, n), grid = [1])?;
            assert_eq!(y.to_vec()?, [2]);
        }
    }
    Ok(())
}
