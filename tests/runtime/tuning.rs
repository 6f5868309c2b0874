//! The tuner. No test depends on which candidate a clock favours.

use tile_kernel::prelude::*;
use tile_kernel::{DiskCache, Error, Feature, Mistake, Tuned, Verdict};

use crate::events::events_of;
use crate::{Outcome, Vector, assert_error, chosen_device, vector};

fn simulator() -> Device {
    Device::simulated(Target::Sm80, 0).unwrap()
}

fn on_both(test: impl Fn(&Device) -> Outcome) -> Outcome {
    chosen_device()
        .map_or(vec![Device::cpu(), simulator()], |one| vec![one])
        .iter()
        .try_for_each(test)
}

#[tile_kernel]
fn add(x: &mut Tensor<i32, 1>, step: i32, #[constant] n: usize) {
    let i = block_id(0);
    x.store([i], x.load([i], [n]) + step);
}

fn increment(x: &mut Vector) -> Result<Tuned<usize>, Error> {
    tune!(add(x, 1, n), n in [1, 2, 32, 256], grid = [x.len().div_ceil(n)], cache = None)
}

#[test]
fn a_kernel_in_place_is_applied_once_and_each_size_bucket_is_searched_once() -> Outcome {
    on_both(|device| {
        let mut x = vector(device, &[1, 2])?;
        let first = increment(&mut x)?;
        assert_eq!(x.to_vec()?, [2, 3]);
        assert_eq!(first.trials.len() == 4, device.target().is_none());
        let is_time = |trial: &tile_kernel::Trial| matches!(trial.verdict, Verdict::Time(_));
        assert_eq!(first.trials.iter().any(is_time), !device.is_simulated());

        let events = events_of(|| {
            let again = increment(&mut x)?;
            assert_eq!((again.constants, again.schedule), (first.constants, first.schedule));
            Ok(())
        });
        assert!(events.is_empty(), "{events:?}");
        assert_eq!(x.to_vec()?, [3, 4]);

        for (len, is_new) in [(40, true), (33, false), (64, false), (65, true), (0, true)] {
            let mut x = vector(device, &vec![7; len])?;
            assert_eq!(increment(&mut x)?.trials.is_empty(), !is_new, "{len}");
            assert_eq!(x.to_vec()?, vec![8; len]);
        }
        Ok(())
    })
}

#[tile_kernel]
fn add_in_parts<const N: usize, const PARTS: usize>(x: &mut Tensor<i32, 1>, #[constant] step: i32) {
    for part in 0..PARTS {
        let i = block_id(0) * PARTS + part;
        x.store([i], x.load([i], [N]) + step);
    }
}

#[test]
fn each_listed_const_generic_runs_with_its_own_grid() -> Outcome {
    let mut x = vector(&Device::cpu(), &[7; 100])?;
    let tuned = tune!(
        add_in_parts::<n, { parts * 2 }>(&mut x, step),
        (n, step) in [(4, 1), (16, 1)],
        parts in [1, n],
        grid = [x.len().div_ceil(n * parts * 2)],
        cache = None,
    )?;
    assert_eq!((x.to_vec()?, tuned.trials.len()), (vec![8; 100], 4));
    assert!([(4, 1, 1), (4, 1, 4), (16, 1, 1), (16, 1, 16)].contains(&tuned.constants));
    Ok(())
}

#[tile_kernel]
fn total(x: &Tensor<f32, 1>, sum: &mut Tensor<f32, 1>, #[constant] n: usize) {
    sum.atomic_add([arange(1)], x.load([block_id(0)], [n]).sum_axis(0));
}

#[test]
fn atomics_add_once_and_may_round_differently() -> Outcome {
    on_both(|device| {
        let values: Vec<f32> = (1..=200).map(|i| 1.0 / i as f32).collect();
        let (x, queue) = (Tensor::from_slice(device, &values, [200])?, Queue::new(device)?);
        let mut sum = Tensor::from_slice(device, &[100.0], [1])?;
        let mut run = |tolerance: Option<f64>| {
            let (lists, grid) = ([1, 7, 64], |n| [x.len().div_ceil(n)]);
            match tolerance {
                Some(tolerance) => {
                    tune!(total(&x, &mut sum, n), n in lists, grid = grid(n), cache = None, tolerance)
                }
                None => {
                    tune!(total(&x, &mut sum, n), n in lists, grid = grid(n), cache = None, queue = &queue)
                }
            }
        };
        assert_error!(run(Some(0.0)), Error::Disagreement { .. }, "`sum[0]`");
        run(None)?;
        let expected = 100.0 + values.iter().map(|&value| f64::from(value)).sum::<f64>();
        assert!((f64::from(sum.to_vec()?[0]) - expected).abs() < 1e-3);
        Ok(())
    })
}

#[tile_kernel]
fn scale(x: &mut Tensor<(u8, f32), 2>, #[constant] rows: usize) {
    let (tag, value) = x.load([block_id(0), 0], [rows, 4]);
    x.store([block_id(0), 0], (tag + 1, value * 1.01));
}

#[test]
fn a_wrong_grid_is_named_and_changes_nothing_even_through_a_view() -> Outcome {
    on_both(|device| {
        let before: Vec<(u8, f32)> = (0..20).map(|i| (i, i.into())).collect();
        let mut x = Tensor::from_slice(device, &before, [4, 5])?;
        let mut view = x.slice_mut([0..4, 1..4])?.flip(0)?;
        let wrong = tune!(scale(&mut view, rows), rows in [4, 2], grid = [1], cache = None);
        let words = "`x.0[2, 0]` is 7 with rows = 4, but 6 with rows = 2";
        assert_error!(wrong, Error::Disagreement { .. }, words);
        assert_eq!(x.to_vec()?, before);

        tune!(
            scale(&mut x.slice_mut([0..4, 1..4])?.flip(0)?, rows),
            rows in [4, 2],
            grid = [x.dim(0) / rows],
            cache = None,
        )?;
        let is_inside = |tag: u8| (1..4).contains(&(tag % 5));
        let after =
            |&(tag, v): &(u8, f32)| if is_inside(tag) { (tag + 1, v * 1.01) } else { (tag, v) };
        assert_eq!(x.to_vec()?, before.iter().map(after).collect::<Vec<_>>());
        Ok(())
    })
}

#[tile_kernel]
fn set_last(x: &mut Tensor<f32, 1>, #[constant] value: f32) {
    x.store([3], full([1], value));
}

#[test]
fn a_huge_element_or_a_nan_hides_no_difference() -> Outcome {
    let mut x = Tensor::from_slice(&Device::cpu(), &[f32::MIN, 1.0, f32::NAN, 0.0], [4])?;
    let mut run = |values: [f32; 2], compare| tune!(set_last(&mut x, value), value in values, grid = [1], cache = None, compare);
    for values in [[1.0, 1.01], [1.0, f32::NAN], [f32::MAX, f32::INFINITY]] {
        assert_error!(run(values, true), Error::Disagreement { .. }, "`x[3]`");
    }
    run([1e-7, -1e-7], true)?;
    let chosen = run([1.0, 2.0], false)?.constants;
    assert_eq!(x.to_vec()?[3], chosen);
    Ok(())
}

#[test]
fn what_cannot_fit_is_dropped_and_fixed_arguments_are_evaluated_once() -> Outcome {
    on_both(|device| {
        let (mut x, mut steps) = (vector(device, &[1, 2])?, 10..);
        let events = events_of(|| {
            let tuned = tune!(
                add(&mut x, steps.next().unwrap(), n),
                n in [1 << 40, 2],
                grid = [1],
                schedules = [Schedule::default()],
                cache = None,
            )?;
            assert!(matches!(tuned.trials[0].verdict, Verdict::DoesNotFit(_)));
            assert_eq!(tuned.constants, 2);
            Ok(())
        });
        let messages: Vec<_> = events.iter().map(|event| event["message"].as_str()).collect();
        assert_eq!(messages, ["compiling trials", "tried", "tried", "chose"]);

        let none_fits = tune!(add(&mut x, 1, n), n in [1 << 40], grid = [1], cache = None);
        assert_error!(none_fits, Error::Compile(_), "1099511627776");
        let Err(Error::Compile(mistakes)) =
            tune!(add(&mut x, 1, n), n in [2, 0], grid = [1], cache = None)
        else {
            panic!("a mistake was passed over")
        };
        assert_eq!(mistakes.items()[0].kind, Mistake::Shape);
        assert_error!(
            tune!(add(&mut x, 1, n), n in Vec::new(), grid = [1]),
            Error::NoCandidates,
            "empty"
        );
        assert_eq!(x.to_vec()?, [11, 12]);
        Ok(())
    })
}

#[tile_kernel]
fn matmul(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    c: &mut Tensor<f32, 2>,
    #[constant] bm: usize,
    #[constant] bn: usize,
    #[constant] bk: usize,
) {
    let (i, j) = (block_id(0), block_id(1));
    let mut acc = zeros::<f32>([bm, bn]);
    for k in 0..a.dim(1).div_ceil(bk) {
        acc = mma(a.load([i, k], [bm, bk]), b.load([k, j], [bk, bn]), acc);
    }
    c.store([i, j], acc);
}

#[test]
fn hopper_schedules_are_searched_and_equal_code_runs_once() -> Outcome {
    let device = Device::simulated(Target::Sm90a, 0)?;
    let ones = Tensor::from_slice(&device, &[f16::ONE; 64 * 64], [64, 64])?;
    let mut c = Tensor::zeros(&device, [64, 64])?;
    let tuned = tune!(
        matmul(&ones, &ones.permute([1, 0])?, &mut c, bm, bn, bk),
        (bm, bn) in [(64, 64)],
        bk in [32],
        grid = [c.dim(0).div_ceil(bm), c.dim(1).div_ceil(bn)],
        cache = None,
    )?;
    assert_eq!((tuned.constants, c.to_vec()?), ((64, 64, 32), vec![64.0; 64 * 64]));
    let report: String = tuned.trials.iter().map(|trial| format!("{trial}\n")).collect();
    for words in ["(bm, bn, bk) = (64, 64, 32), 8 warps", "stages", "no tma:", "simulated instr"] {
        assert!(report.contains(words), "{report}");
    }
    let counts = tuned.trials.iter().filter_map(|trial| match trial.verdict {
        Verdict::SimulatedInstructions(count) => Some((count, trial.schedule)),
        _ => None,
    });
    assert_eq!(counts.min_by_key(|&(count, _)| count).unwrap().1, tuned.schedule);

    let plain = Schedule::default();
    let schedules = [plain.with_stages(8), plain, plain.without(Feature::Spread)];
    let tuned =
        tune!(matmul(&ones, &ones, &mut c, 64, 64, 128), grid = [1, 1], schedules, cache = None)?;
    assert!(tuned.trials[0].to_string().contains("shared memory"), "{}", tuned.trials[0]);
    assert_eq!((&tuned.trials[2].verdict, tuned.schedule), (&Verdict::SameCode, plain));
    Ok(())
}

#[test]
fn a_graph_records_a_choice_but_cannot_make_one() -> Outcome {
    let device = simulator();
    let record = |x| Graph::record(&device, x, |x| increment(x).map(drop));
    assert_error!(record(vector(&device, &[0])?), Error::Recording { .. }, "tune a kernel");
    let mut x = vector(&device, &[0])?;
    increment(&mut x)?;
    let mut graph = record(x)?;
    graph.replay()?;
    assert_eq!(graph.buffers().to_vec()?, [2]);
    Ok(())
}

#[test]
fn the_disk_keeps_a_choice_for_the_same_code_and_list() -> Outcome {
    on_both(|device| {
        let folder = tempfile::tempdir().unwrap();
        let (cache, mut x) = (&DiskCache::new(&folder, 1 << 20), vector(device, &[0; 9])?);
        // Each `tune!` has its own memory, so they share only the disk.
        let first = tune!(add(&mut x, 1, n), n in [16, 32], grid = [1], cache)?;
        let same = tune!(add(&mut x, 1, n), n in [16, 32], grid = [1], cache)?;
        let list = tune!(add(&mut x, 1, n), n in [16, 64], grid = [1], cache)?;
        let code = tune!(add(&mut x, 1, 2 * n), n in [16, 32], grid = [1], cache)?;
        assert_eq!((same.constants, same.schedule), (first.constants, first.schedule));
        let searched = [first, same, list, code].map(|tuned| !tuned.trials.is_empty());
        assert_eq!((searched, x.to_vec()?), ([true, false, true, true], vec![4; 9]));
        Ok(())
    })
}

#[tile_kernel]
fn idle(_x: &Tensor<i32, 1>, #[constant] _n: usize) {}

/// Users keep these entries. Never edit this one: a new form gets a new version and a new test.
#[test]
fn version_1_of_the_stored_form_opens() -> Outcome {
    const CODE: &[u8] = b"kernel idle\nparam _x: tensor<i32, 1>\n{\n  %0: u64 = extent _x, 0\n  \
        %1: i64 = constant 0\n  %2: i64 = stride _x, 0\n}\n";
    const KEY: &[&[u8]] = &[
        b"tile-kernel-tuning",
        b"sim:sm_80",
        &[3, 1, 1, 5, 0, 1],
        b"null",
        b"n = 1",
        CODE,
        b"n = 2",
        CODE,
    ];
    const VALUE: &str = r#"{"candidate":1,"format":"tile-kernel-tuning","schedule":{"disabled":["edges"],"group":null,"stages":3,"warps":2},"version":1}"#;

    let folder = tempfile::tempdir().unwrap();
    let cache = &DiskCache::new(&folder, 1 << 20);
    let open = |value: &str| {
        cache.put(KEY, value.as_bytes());
        tune!(idle(&vector(&simulator(), &[0; 9])?, n), n in [1, 2], grid = [3], cache)
    };
    let stored = open(VALUE)?;
    let schedule = Schedule::default().with_warps(2).with_stages(3).without(Feature::Edges);
    assert_eq!((stored.constants, stored.schedule, stored.trials.len()), (2, schedule, 0));

    let edits = [(r#"version":1"#, r#"version":9"#), (":1,", ":2,"), (":2}", ":3}"), ("}", "")];
    for (from, to) in edits {
        assert!(!open(&VALUE.replace(from, to))?.trials.is_empty(), "{to}");
    }
    let written = r#"{"candidate":0,"format":"tile-kernel-tuning","schedule":{"disabled":[],"group":null,"stages":null,"warps":null},"version":1}"#;
    assert_eq!(String::from_utf8(cache.get(KEY).unwrap()).unwrap(), written);
    Ok(())
}
