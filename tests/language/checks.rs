//! What a checked launch says of divisions and indices, and `TILE_CHECK` itself.

use std::process::Command;

use expect_test::expect;
use tile_kernel::prelude::*;
use tile_kernel::{Error, Mistake};

use crate::{devices, drawn, vector};

type Outcome = Result<(), Error>;

#[track_caller]
fn kind(outcome: Outcome) -> Option<Mistake> {
    match outcome {
        Ok(()) => None,
        Err(Error::Check(found)) => Some(found.items()[0].kind),
        Err(other) => panic!("{other}"),
    }
}

#[tile_kernel]
fn divide(x: &mut Tensor<u32, 1>, #[constant] way: u8) {
    let d = x.load([block_id(0)], [4]);
    let result = match way {
        0 => 12 / d,
        1 => scalar(12) % d,
        2 => scalar(12).div_ceil(d),
        3 => d.map(|d| 12 / d),
        4 => d.map(|d| if d == 0 { 0 } else { 12 / d }),
        5 => scalar(12).wrapping_div(d) + scalar(12).wrapping_rem(d),
        6 => scalar(12).is_multiple_of(d).cast(),
        _ => (12.0 / d.cast::<f32>()).cast(),
    };
    x.store([block_id(0)], result);
}

#[test]
fn a_division_by_zero_is_found_unless_it_is_padding_or_meant() {
    for way in 0..8 {
        let run =
            |data: &[u32]| kind(launch!(divide(&mut vector(data), way), grid = [2], check = true));
        assert_eq!(run(&[1, 2, 3, 4, 6]), None, "{way}");
        assert_eq!(run(&[1, 2, 3, 4, 6, 0]), (way < 4).then_some(Mistake::DivisionByZero), "{way}");
    }
    let finding = launch!(divide(&mut vector(&[1, 1, 1, 1, 0]), 0), grid = [2], check = true);
    expect![[r#"
        the launch failed its check
        error: block [1, 0, 0] divides by zero
        |
        |         0 => 12 / d,
        |              ^^^^^^
        |
        = help: if that is meant, write `wrapping_div` or `wrapping_rem`: `x / 0` is 0, and `x % 0` is `x`
    "#]].assert_eq(&drawn(&finding.unwrap_err()));
}

#[test]
fn a_stray_index_is_found_unless_it_is_padding_or_meant() {
    #[tile_kernel]
    fn visit(at: &Tensor<usize, 1>, y: &mut Tensor<u32, 1>, #[constant] way: u8) {
        // Padding is 0, so it strays too.
        let i = at.load([0], [4]) - 1;
        match way {
            0 => y.store([0], y.gather([i])),
            1 => y.scatter([i], 1),
            2 => y.scatter_where(i != 0, [i], 1),
            3 => _ = y.atomic_add([i], 1),
            4 => y.store([0], y.gather_or([i], 7) + y.gather_where(i != 0, [i], 7)),
            5 => y.scatter_where(i < 3, [i], 1),
            6 => _ = y.atomic([i]).mask(i < 3).mask(i != 0).fetch_add(1),
            7 => y.scatter([arange(4)], at.load([0], [4]).cast::<u32>()),
            _ => y.store_at([1], y.load_at([2], [4], 0)),
        }
    }
    for way in 0..9 {
        let run = |at: &[usize]| {
            kind(launch!(visit(&vector(at), &mut vector(&[0; 3]), way), grid = [1], check = true))
        };
        assert_eq!(run(&[1, 2, 3]), None, "{way}");
        assert_eq!(run(&[1, 4, 3]), (way < 4).then_some(Mistake::OutOfBounds), "{way}");
    }
}

#[test]
fn a_stray_index_is_shown_with_its_axis_and_its_helper() -> Outcome {
    #[tile_fn]
    fn left_of(x: &Tensor<f32, 2>, row: usize, cols: Tile<usize>) -> Tile<f32> {
        x.gather([row, cols - 1])
    }
    #[tile_kernel]
    fn shift(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 1>) {
        y.store([0], left_of(x, 1, arange(4)));
    }
    for device in devices() {
        let (x, mut y) = (Tensor::zeros(&device, [2, 4])?, Tensor::zeros(&device, [4])?);
        let finding = launch!(shift(&x, &mut y), grid = [1], check = true).unwrap_err();
        expect![[r#"
            the launch failed its check
            error: block [0, 0, 0] loads an element outside `x`
            |
            |         x.gather([row, cols - 1])
            |         ^^^^^^^^^^^^^^^^^^^^^^^^^ the index along axis 1 is -1, but the extent is 4
            |
            |
            |         y.store([0], left_of(x, 1, arange(4)));
            |                      ------------------------ in this call
            |
            = help: if that is meant, write `gather_or`, which says what such lanes hold
        "#]]
        .assert_eq(&drawn(&finding));
    }
    Ok(())
}

#[test]
fn a_checked_launch_takes_effect_once_and_keeps_its_own_failure() -> Outcome {
    #[tile_kernel]
    fn count(at: &Tensor<usize, 1>, y: &mut Tensor<u32, 1>) {
        let i = at.gather([block_id(0)]);
        assert!(i < y.dim(0), "{i} is no bin");
        let _ = y.atomic_add([i], 1);
    }
    for device in devices() {
        let at = Tensor::from_slice(&device, &[1, 5, 1], [3])?;
        let mut y = Tensor::zeros(&device, [2])?;
        let outcome = launch!(count(&at, &mut y), grid = [3], check = true);
        assert!(matches!(outcome, Err(Error::Failed(failure)) if failure.block == [1, 0, 0]));
        assert_eq!(y.to_vec()?, [0, 2]);
    }
    Ok(())
}

#[test]
fn the_variable_checks_every_launch_that_does_not_decline() -> Outcome {
    if std::env::var_os("CHILD").is_some() {
        launch!(divide(&mut vector(&[0]), 0), grid = [1], check = false)?;
        println!("{:?}", launch!(divide(&mut vector(&[0]), 0), grid = [1]));
        return Ok(());
    }
    for (value, said) in [
        ("", "Ok(())"),
        ("0", "Ok(())"),
        ("1", "block [0, 0, 0] divides by zero"),
        ("yes", r#"TILE_CHECK is "yes", but must be 0 or 1"#),
    ] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child
            .args(["the_variable_checks", "--nocapture"])
            .envs([("CHILD", "1"), ("TILE_CHECK", value)]);
        let printed = String::from_utf8(child.output().unwrap().stdout).unwrap();
        assert!(printed.contains(said), "{printed}");
    }
    Ok(())
}
