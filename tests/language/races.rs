//! Races between blocks: those that every launch refuses, and those that a checked one finds.

use expect_test::expect;
use tile_kernel::prelude::*;
use tile_kernel::{Error, Mistake, Ordering};

use crate::{devices, drawn, vector};

type Outcome = Result<(), Error>;

fn counting(len: usize) -> Tensor<i32, 1> {
    vector(&Vec::from_iter(1..=len as i32))
}

fn zeroed(len: usize) -> Tensor<i32, 1> {
    vector(&vec![0; len])
}

/// The headline of a race that only the check finds.
#[track_caller]
fn found(outcome: Outcome) -> String {
    let Err(Error::Check(found)) = outcome else {
        panic!("expected a finding, but got {outcome:?}")
    };
    assert_eq!(found.items()[0].kind, Mistake::Race);
    found.items()[0].message.clone()
}

#[test]
fn a_store_that_forgets_an_axis_is_refused_on_every_device() -> Outcome {
    #[tile_kernel]
    fn row_sums(x: &Tensor<i32, 2>, y: &mut Tensor<i32, 2>) {
        let (i, k) = (block_id(0), block_id(1));
        y.store([i, 0], x.load([i, k], [1, 4]).sum_axis(1));
    }
    for device in devices() {
        let x = Tensor::from_slice(&device, &[1; 16], [2, 8])?;
        let mut y = Tensor::zeros(&device, [2, 1])?;
        let refusal = launch!(row_sums(&x, &mut y), grid = [2, 2]).unwrap_err();
        assert!(matches!(refusal, Error::Race(_)));
        expect![[r#"
            the launch would race
            error: the 2 blocks along axis 1 of the grid store different values to the same elements of `y`
            |
            |         let (i, k) = (block_id(0), block_id(1));
            |                                    ----------- the value depends on this
            |         y.store([i, 0], x.load([i, k], [1, 4]).sum_axis(1));
            |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ the place does not depend on `block_id(1)`
            |
            = help: use `block_id(1)` in the index, or combine the blocks' values with an atomic such as `atomic_add`
        "#]].assert_eq(&drawn(&refusal));
        assert_eq!(y.to_vec()?, [0, 0]);
        assert!(matches!(warm_up!(row_sums(&x, &mut y), grid = [2, 2]), Err(Error::Race(_))));
        launch!(row_sums(&x, &mut y), grid = [2, 1])?;
        assert_eq!(y.to_vec()?, [4, 4]);
    }
    Ok(())
}

#[test]
fn a_collision_is_seen_through_loops_views_maps_and_scatters() {
    #[tile_kernel]
    fn collide(x: &Tensor<i32, 1>, y: &mut Tensor<i32, 1>, #[constant] way: u8) {
        let tile = x.load([block_id(0)], [4]);
        let mut late = zeros::<i32>([4]);
        let mut early = zeros::<i32>([4]);
        for _ in 0..x.dim(0) {
            late += early;
            early += tile.fill(0);
        }
        match way {
            0 => y.store([0], late),
            1 => y.slice_mut([1..]).flip_mut(0).store([0], tile),
            2 => y.store([0], tile.map(|lane| if lane > 2 { lane } else { 0 })),
            3 => y.scatter([arange(4) * 2], tile),
            4 => y.store_at([1], tile),
            _ => {
                for k in 1..y.dim(0) {
                    if k > 0 {
                        y.store([k], block_id(0).cast::<i32>());
                    }
                }
            }
        }
    }
    for way in 0..6 {
        let outcome = launch!(collide(&counting(8), &mut zeroed(8), way), grid = [2]);
        assert!(matches!(outcome, Err(Error::Race(_))), "{way}: {outcome:?}");
    }
}

#[test]
fn no_launch_is_refused_unless_values_that_differ_meet() -> Outcome {
    #[tile_kernel]
    fn share(x: &Tensor<i32, 1>, y: &mut Tensor<i32, 1>, zero: usize, #[constant] way: u8) {
        let i = block_id(0);
        let own = x.load([i], [4]);
        match way {
            0 => y.store([0], x.load([0], [4])),
            1 if i == 1 => y.store([0], own),
            2 if zero != 0 => y.store([0], own),
            3 if x.gather([zero]) < 0 => y.store([0], own),
            4 => y.store([y.dim(0)], own),
            5 => y.store([0], x.load([i * zero + i / 2], [4])),
            6 => y.store([0], select(zero == 0, x.load([0], [4]), own)),
            7 => y.store([0], if zero == 0 { x.load([0], [4]) } else { own }),
            8 => y.scatter([arange(4)], x.load([2 * i], [4])),
            9 => y.scatter_where(zero > 0, [arange(4)], own),
            10 => {
                for _ in 0..zero {
                    y.store([0], own);
                }
            }
            11 => {
                if i > 0 {
                    return;
                }
                y.store([0], own);
            }
            _ => {}
        }
    }
    for way in 0..12 {
        let outcome =
            launch!(share(&counting(8), &mut zeroed(4), 0, way), grid = [2], check = true);
        assert!(outcome.is_ok(), "{way}: {outcome:?}");
    }
    Ok(())
}

#[test]
fn the_check_shows_both_lines_and_both_blocks_on_every_device() -> Outcome {
    #[tile_kernel]
    fn smooth(x: &mut Tensor<i32, 2>) {
        let (i, j) = (block_id(0), block_id(1));
        let here = x.load([i, j], [1, 4]);
        let next = x.load_at([i, 4 * j + 1], [1, 4], 0);
        x.store([i, j], here + next);
    }
    for device in devices() {
        let data = Vec::from_iter(0..60);
        let mut x = Tensor::from_slice(&device, &data, [10, 6])?;
        let mut view = x.slice_mut([1..9, 2..5])?.permute([1, 0])?.flip(1)?;
        let finding = launch!(smooth(&mut view), grid = [3, 2], check = true).unwrap_err();
        expect![[r#"
            the launch failed its check
            error: blocks [0, 0, 0] and [0, 1, 0] race on `x[0, 4]`
            |
            |         let next = x.load_at([i, 4 * j + 1], [1, 4], 0);
            |                    ------------------------------------ block [0, 0, 0] loads it here
            |         x.store([i, j], here + next);
            |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^ block [0, 1, 0] stores it here
            |
            = help: blocks run in any order: store to another tensor, or load in a launch of its own
        "#]]
        .assert_eq(&drawn(&finding));
        assert_eq!(x.to_vec()?, data);
    }
    Ok(())
}

#[test]
fn stores_race_only_if_their_bits_differ() -> Outcome {
    #[tile_kernel]
    fn place<T: Element>(at: &Tensor<usize, 1>, x: &Tensor<T, 1>, y: &mut Tensor<T, 1>) {
        y.scatter([at.load([block_id(0)], [2])], x.load([block_id(0)], [2]));
    }
    fn run<T: Element>(at: &[usize], x: &[T]) -> Outcome {
        let mut y = Tensor::zeros(&Device::cpu(), [4])?;
        launch!(place(&vector(at), &vector(x), &mut y), grid = [3], check = true)
    }
    run(&[0, 0, 1, 2, 3], &[1, 2, 3, 4, 5])?;
    run(&[0, 3, 1, 2, 3], &[1.0, f32::NAN, 3.0, 4.0, f32::NAN])?;
    let race = "blocks [0, 0, 0] and [2, 0, 0] race on `y[3]`";
    assert_eq!(found(run(&[0, 3, 1, 2, 3], &[1.0, 0.0, 3.0, 4.0, -0.0])), race);
    assert_eq!(found(run(&[0, 3, 1, 2, 3], &[true, false, true, true, true])), race);
    let pairs = [(1_u8, 1.0), (2, 2.0), (3, 3.0), (4, 4.0), (2, 5.0)];
    let finding = run(&[0, 3, 1, 2, 3], &pairs).unwrap_err();
    expect![[r#"
        the launch failed its check
        error: blocks [0, 0, 0] and [2, 0, 0] race on `y[3]`
        |
        |         y.scatter([at.load([block_id(0)], [2])], x.load([block_id(0)], [2]));
        |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ block [0, 0, 0] stores it here, and block [2, 0, 0] stores another value here
        |
        = help: give each block its own elements, or combine their values with an atomic such as `atomic_add`
    "#]].assert_eq(&drawn(&finding));
    Ok(())
}

#[test]
fn near_misses_of_the_proof_of_disjointness_are_still_checked() {
    #[tile_kernel]
    fn overlap(y: &mut Tensor<i32, 2>, #[constant] way: u8) {
        let (i, j) = (block_id(0), block_id(1));
        let own = full([1, 4], (2 * i + j + 1).cast::<i32>());
        match way {
            0 => y.store_at([i, 3 * j], own),
            1 => y.store([i + j, 0], own),
            2 => y.store([i.min(0), j], own),
            3 => y.slice_mut([i.., 0..]).store([j, 0], own),
            4 => y.index_axis_mut(0, i).scatter([4 * j + arange(5)], own.reduce_max()),
            5 => {
                y.store([i, j], own);
                y.store([j, i], own);
            }
            6 => {
                y.store([i, j], own);
                y.flip_mut(0).store([i, j], own);
            }
            _ => {
                y.store([i, j], own);
                y.store([i, j], own.slice_axis(1, 0..2));
            }
        }
    }
    for way in 0..8 {
        let mut y = Tensor::zeros(&Device::cpu(), [2, 9]).unwrap();
        let outcome = launch!(overlap(&mut y, way), grid = [2, 2], check = true);
        assert!(matches!(outcome, Err(Error::Check(_))), "{way}: {outcome:?}");
    }
}

#[test]
fn atomics_race_only_with_plain_accesses() -> Outcome {
    #[tile_kernel]
    fn total(x: &Tensor<i32, 1>, y: &mut Tensor<i32, 1>, clears: bool, peeks: bool) {
        if clears && block_id(0) == 0 {
            y.store([0], 0);
        }
        let seen = if peeks { y.gather([0]) } else { 0 };
        let _ = y.atomic_add([0], x.gather([block_id(0)]) + seen);
    }
    let (x, mut y) = (counting(3), zeroed(1));
    launch!(total(&x, &mut y, false, false), grid = [3], check = true)?;
    assert_eq!(y.to_vec()?, [6]);
    for (clears, peeks) in [(true, false), (false, true)] {
        let race = found(launch!(total(&x, &mut y, clears, peeks), grid = [3], check = true));
        assert_eq!(race, "blocks [0, 0, 0] and [1, 0, 0] race on `y[0]`");
    }
    Ok(())
}

#[test]
fn a_release_and_an_acquire_order_what_lies_beyond_them() -> Outcome {
    #[tile_kernel]
    fn last_sums(
        parts: &mut Tensor<i32, 1>,
        tickets: &mut Tensor<usize, 1>,
        #[constant] ordering: u8,
        stores_late: bool,
    ) {
        let own = (block_id(0) + 1).cast::<i32>();
        let ordering = [Ordering::AcqRel, Ordering::Release, Ordering::Acquire, Ordering::Relaxed]
            [ordering as usize];
        parts.store([block_id(0)], own);
        let ticket = tickets.atomic([0]).ordering(ordering).fetch_add(1);
        if stores_late {
            parts.store([block_id(0)], own);
        }
        if ticket + 1 == num_blocks(0) {
            parts.store([0], parts.load([0], [4]).sum());
            tickets.store([0], 0);
        }
    }
    let (mut parts, mut tickets) = (zeroed(3), vector(&[0]));
    launch!(last_sums(&mut parts, &mut tickets, 0, false), grid = [3], check = true)?;
    assert_eq!((parts.to_vec()?, tickets.to_vec()?), (vec![6, 2, 3], vec![0]));
    for (ordering, late) in [(1, false), (2, false), (3, false), (0, true)] {
        let outcome =
            launch!(last_sums(&mut parts, &mut tickets, ordering, late), grid = [3], check = true);
        assert_eq!(found(outcome), "blocks [0, 0, 0] and [2, 0, 0] race on `parts[0]`");
    }
    Ok(())
}

/// Block 0 stores to `data`, and the last block loads it. Each block `i` acquires flag `from[i]` and
/// then releases flag `to[i]`, or does those in the `reverse` order.
#[tile_kernel]
fn relay(
    data: &mut Tensor<i32, 1>,
    flags: &mut Tensor<u32, 1>,
    from: &Tensor<usize, 1>,
    to: &Tensor<usize, 1>,
    reverse: bool,
) {
    let i = block_id(0);
    if i == 0 {
        data.store([0], full([4], 7));
    }
    for step in 0..2_u32 {
        if (step == 0) != reverse {
            let _ = flags.atomic([from.gather([i])]).ordering(Ordering::Acquire).fetch_add(0);
        } else {
            let _ = flags.atomic([to.gather([i])]).ordering(Ordering::Release).fetch_add(1);
        }
    }
    if i + 1 == num_blocks(0) {
        data.store([1], data.load([0], [4]));
    }
}

#[test]
fn only_a_chain_of_releases_and_acquires_orders_two_blocks() -> Outcome {
    let run = |from: &[usize], to: &[usize], reverse| {
        let (mut data, mut flags, grid) = (zeroed(8), vector(&[0; 4]), [from.len()]);
        let (from, to) = (vector(from), vector(to));
        launch!(relay(&mut data, &mut flags, &from, &to, reverse), grid, check = true)
    };
    run(&[3, 0], &[0, 3], false)?;
    run(&[3, 0, 1, 2], &[0, 1, 2, 3], false)?;
    run(&[3, 3, 0], &[0, 0, 3], false)?;
    for (from, to, reverse) in [
        // The links are broken, in the wrong order in the middle block, and in the wrong order in time.
        (&[3, 2, 1][..], &[0, 1, 3][..], false),
        (&[3, 0, 1], &[0, 1, 3], true),
        (&[3, 1, 0, 2], &[0, 2, 1, 3], false),
    ] {
        let race = format!("blocks [0, 0, 0] and [{}, 0, 0] race on `data[0]`", from.len() - 1);
        assert_eq!(found(run(from, to, reverse)), race);
    }
    expect![[r#"
        the launch failed its check
        error: blocks [0, 0, 0] and [1, 0, 0] race on `data[0]`
        |
        |         data.store([0], full([4], 7));
        |         ----------------------------- block [0, 0, 0] stores it here
        ...
        |         data.store([1], data.load([0], [4]));
        |                         ^^^^^^^^^^^^^^^^^^^ block [1, 0, 0] loads it here
        |
        = help: an acquire comes after a release only if both are on one element, or other blocks link them so
    "#]].assert_eq(&drawn(&run(&[3, 1], &[0, 3], false).unwrap_err()));
    Ok(())
}

#[test]
fn each_release_covers_only_what_came_before_it() -> Outcome {
    #[tile_kernel]
    fn in_stages(
        data: &mut Tensor<i32, 1>,
        flags: &mut Tensor<u32, 1>,
        awaited: usize,
        late: bool,
    ) {
        if block_id(0) == 0 {
            for stage in 0..4_usize {
                data.store([stage], 1);
                let _ = flags.atomic([stage]).ordering(Ordering::Release).swap(1);
            }
            return;
        }
        let _ = flags
            .atomic([arange(4)])
            .mask(arange(4) < awaited)
            .ordering(Ordering::Acquire)
            .fetch_add(0);
        let read = &*data;
        let seen = arange(4).map(|i| if i < 3 { read.gather([i]) } else { 0 });
        data.store([4], seen.sum());
        if late {
            let _ = flags.atomic([3]).ordering(Ordering::Acquire).fetch_add(0);
        }
        data.store([5], data.gather([3]));
    }
    let run = |awaited, late| {
        let (mut data, mut flags) = (zeroed(6), vector(&[0; 4]));
        launch!(in_stages(&mut data, &mut flags, awaited, late), grid = [2], check = true)
    };
    run(4, false)?;
    run(3, true)?;
    assert_eq!(found(run(3, false)), "blocks [0, 0, 0] and [1, 0, 0] race on `data[3]`");
    assert_eq!(found(run(2, true)), "blocks [0, 0, 0] and [1, 0, 0] race on `data[2]`");
    Ok(())
}

#[test]
fn a_lock_guards_only_against_its_other_holders() -> Outcome {
    #[tile_kernel]
    fn add_under_lock(sums: &mut Tensor<i32, 1>, locks: &mut Tensor<u32, 1>, rogue: usize) {
        let lock = (block_id(0) == rogue).cast::<usize>();
        while locks.atomic([lock]).ordering(Ordering::Acquire).swap(1) == 1 {}
        sums.store([0], sums.load([0], [64]) + 1);
        let _ = locks.atomic([lock]).ordering(Ordering::Release).swap(0);
    }
    let (mut sums, mut locks) = (zeroed(64), vector(&[0; 2]));
    launch!(add_under_lock(&mut sums, &mut locks, 5000), grid = [5000], check = true)?;
    assert_eq!(sums.to_vec()?, [5000; 64]);
    let outcome = launch!(add_under_lock(&mut sums, &mut locks, 77), grid = [5000], check = true);
    assert_eq!(found(outcome), "blocks [76, 0, 0] and [77, 0, 0] race on `sums[0]`");
    Ok(())
}

#[test]
fn a_load_in_a_map_races_only_in_the_lanes_that_reach_it() -> Outcome {
    #[tile_kernel]
    fn follow(x: &mut Tensor<i32, 1>) {
        let own = x.load([block_id(0)], [2]);
        let x_ref = &*x;
        let next = own.map(|at| if at > 0 { x_ref.gather([at as usize]) } else { at });
        x.store([block_id(0)], next);
    }
    launch!(follow(&mut vector(&[1, -3, 0, 2, 4])), grid = [3], check = true)?;
    let race = found(launch!(follow(&mut vector(&[1, -3, 0, 4, 0])), grid = [3], check = true));
    assert_eq!(race, "blocks [1, 0, 0] and [2, 0, 0] race on `x[4]`");
    Ok(())
}

/// An index that was tested as one value and used as another would end the process.
#[test]
fn indices_that_other_blocks_keep_changing_stay_inside_on_the_cpu() -> Outcome {
    #[tile_kernel]
    fn chase(
        at: &mut Tensor<usize, 1>,
        x: &Tensor<i32, 2>,
        y: &mut Tensor<i32, 2>,
        #[constant] way: u8,
    ) {
        for turn in 0..at.dim(0) {
            let (i, one) = (at.load([0], [256]), at.gather([0]));
            let row = x.load([0, 0], [1, 256]).reshape([256]);
            let found = match way {
                0 => x.gather([one, i]),
                1 => x.slice([one.., ..one + 9]).load([0, one], [1, 256]).reshape([256]),
                2 => x.gather([i.reshape([256, 1]), arange(16)]).sum_axis(1).reshape([256]),
                3 => x.gather([
                    0,
                    if turn % 2 == 0 { i.cast::<f64>() } else { full([256], 1.0) }.cast::<usize>(),
                ]),
                4 => row.take(i),
                5 => i.histogram(256).cast::<i32>(),
                _ => y.atomic_add([i, i], 1),
            };
            y.scatter([0, i], found.fill(0));
            at.store([one % 2], arange(256) + (((turn + block_id(0)) % 2) << 44));
        }
    }
    let (cpu, mut at) = (Device::cpu(), vector(&[0; 256]));
    let x = Tensor::from_slice(&cpu, &[1; 256 * 256], [256, 256])?;
    let mut y = Tensor::zeros(&cpu, [256, 256])?;
    for way in 0..7 {
        launch!(chase(&mut at, &x, &mut y, way), grid = [256], check = false)?;
        assert!(at.to_vec()?.iter().zip(0..).all(|(at, lane)| at % (1 << 44) == lane));
    }
    Ok(())
}
