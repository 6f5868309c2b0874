//! The laws of the layout algebra, checked by listing what each thread holds in arbitrary layouts.

use std::collections::{BTreeSet, HashSet};

use fastrand::Rng;

use super::registers::squeezed_extent;
use super::tests::{elements, held, is_inside, offset};
use super::*;

const THREAD_BITS: usize = 6;

fn any_shape(rng: &mut Rng) -> Shape {
    let extent = |rng: &mut Rng| if rng.bool() { 1 << rng.usize(..4) } else { rng.usize(1..=12) };
    Shape::new(&Vec::from_iter((0..rng.usize(1..=3)).map(|_| extent(rng)))).unwrap()
}

/// Thread bits set any coordinate bits in any order, or none.
fn any_layout(rng: &mut Rng, shape: Shape) -> Layout {
    let mut bits = Vec::from_iter(Bit::all(shape).map(Some).chain([None; 2]));
    rng.shuffle(&mut bits);
    Layout::new(shape, bits.into_iter().take(THREAD_BITS))
}

fn for_any_layout(mut check: impl FnMut(&mut Rng, Layout)) {
    let mut rng = Rng::with_seed(2);
    for _ in 0..250 {
        let shape = any_shape(&mut rng);
        let layout = any_layout(&mut rng, shape);
        check(&mut rng, layout);
    }
}

/// The elements of `thread` that are inside the shape, in the order of its registers.
fn owned(layout: &Layout, thread: usize) -> Vec<Coord> {
    held(layout, thread).into_iter().filter(|coord| is_inside(coord, layout.shape)).collect()
}

/// Checks that each thread holds in `source` whatever its elements of `result` come from.
fn assert_local(result: &Layout, source: &Layout, from: impl Fn(Coord) -> Option<Coord>) {
    for thread in 0..1 << THREAD_BITS {
        let has = BTreeSet::from_iter(owned(source, thread));
        let mut needs = owned(result, thread).into_iter().filter_map(&from);
        assert!(needs.all(|coord| has.contains(&coord)), "thread {thread}: {result:?}, {source:?}");
    }
}

fn assert_covers(layout: &Layout) {
    let owners = (0..1 << THREAD_BITS).filter(|&thread| thread as u32 & layout.copies() == 0);
    let mut all = Vec::from_iter(owners.flat_map(|thread| owned(layout, thread)));
    all.sort_unstable();
    assert_eq!(all, elements(layout.shape), "{layout:?}");
}

fn row_major(coord: &Coord, shape: Shape) -> usize {
    shape.iter().zip(coord).fold(0, |index, (extent, &at)| index * extent + at as usize)
}

#[test]
fn any_layout_holds_each_element_once() {
    for_any_layout(|rng, layout| {
        assert_covers(&layout);
        let bits = Vec::from_iter(Bit::all(layout.shape));
        let instead = rng.choice(&bits).copied().filter(|&bit| layout.in_registers(bit));
        if let Some(&bit) = rng.choice(&bits).filter(|&&bit| Some(bit) != instead) {
            let exchanged = layout.exchanged(bit, instead);
            assert!(exchanged.in_registers(bit));
            assert_covers(&exchanged);
        }
    });
}

#[test]
fn a_permutation_moves_nothing_and_can_be_undone() {
    for_any_layout(|rng, layout| {
        let mut axes = Vec::from_iter(0..layout.shape.rank());
        rng.shuffle(&mut axes);
        let order = Permutation::new(&axes).unwrap();
        assert_local(&layout, &layout.permuted(order), |coord| {
            Some(std::array::from_fn(|new| axes.get(new).map_or(0, |&old| coord[old])))
        });
        assert_eq!(layout.permuted(order).permuted(order.inverse()), layout);
    });
}

#[test]
fn a_reshape_keeps_every_register_in_its_place() {
    let mut found = 0;
    for_any_layout(|rng, layout| {
        let mut extents = vec![layout.shape.elements()];
        for _ in 0..rng.usize(..3) {
            let divisors =
                Vec::from_iter((1..=extents[0]).filter(|&it| extents[0].is_multiple_of(it)));
            extents.insert(1, rng.choice(divisors).unwrap());
            extents[0] /= extents[1];
        }
        let Some(reshaped) = layout.reshaped(Shape::new(&extents).unwrap()) else { return };
        for thread in 0..1 << THREAD_BITS {
            let [before, after] = [layout, reshaped].map(|layout| {
                let index =
                    |at: &Coord| is_inside(at, layout.shape).then(|| row_major(at, layout.shape));
                Vec::from_iter(held(&layout, thread).iter().map(index))
            });
            assert_eq!(before, after, "{layout:?} to {extents:?}");
        }
        assert_eq!(reshaped.reshaped(layout.shape), Some(layout));
        found += 1;
    });
    assert!(found > 80, "only {found} layouts could be reshaped");
}

#[test]
fn broadcasts_and_groups_need_no_exchange() {
    for_any_layout(|rng, layout| {
        let (axis, bits) = (rng.usize(..layout.shape.rank()), rng.usize(..3));
        let thin = layout.collapsed(layout.shape.with_extent(axis, 1));
        for (coarse, shift) in [(thin, 31), (layout.grouped(axis, bits), bits)] {
            assert_covers(&coarse);
            assert_local(&layout, &coarse, |mut coord| {
                coord[axis] >>= shift;
                Some(coord)
            });
        }
    });
}

#[test]
fn the_source_of_a_slice_has_each_threads_lanes() {
    let mut found = 0;
    for_any_layout(|rng, layout| {
        for _ in 0..4 {
            let (axis, extent) = (rng.usize(..layout.shape.rank()), rng.usize(1..=24));
            let start = rng.i32(-2..=3) << rng.usize(..4);
            let lanes = Lanes { axis, start, len: layout.shape[axis], reversed: rng.u8(..4) == 0 };
            let shape = layout.shape.with_extent(axis, extent);
            let Some(source) = layout.slice_source(shape, lanes) else { continue };
            assert_local(&layout, &source, |mut coord| {
                coord[axis] = lanes.source(coord[axis] as usize).try_into().ok()?;
                Some(coord).filter(|coord| is_inside(coord, shape))
            });
            found += 1;
        }
    });
    assert!(found > 250, "only {found} slices had such a source");
}

#[test]
fn an_axis_has_just_the_registers_that_some_thread_needs() {
    for (extent, taken) in (1..=70).flat_map(|extent| (0..64).map(move |taken| (extent, taken))) {
        let offsets = BTreeSet::from_iter((0..extent as u32).map(|at| at & !taken));
        assert_eq!(squeezed_extent(extent, taken) as usize, offsets.len(), "{extent}, {taken:b}");
    }
}

#[test]
fn shared_memory_keeps_elements_apart_and_vectors_together() {
    for_any_layout(|rng, writer| {
        let (shape, element_bytes) = (writer.shape, 1 << rng.usize(..4));
        let (reader, fastest) = (any_layout(rng, shape), rng.usize(..shape.rank()));
        let order = MemoryOrder { shape, fastest, vector_bits: 0, element_bytes };
        for shared in [
            SharedLayout::between(&writer, &reader, element_bytes, 64 << rng.usize(..8)),
            SharedLayout::staging(&order, &reader),
            SharedLayout::row_major(shape, element_bytes),
        ] {
            let mut taken = HashSet::new();
            for coord in elements(shape) {
                let (place, turn) =
                    (offset(&shared, &coord), shared.turns.iter().map(|bit| bit.is_set(&coord)));
                assert!(taken.insert((place, Vec::from_iter(turn))), "{coord:?} in {shared:?}");
                assert!(place + element_bytes <= shared.bytes, "{coord:?} in {shared:?}");
                if shared.contiguous.iter().any(|bit| bit.is_set(&coord)) {
                    continue;
                }
                assert_eq!(place % (element_bytes << shared.contiguous.len()), 0, "{shared:?}");
                for (index, next) in spread(coord, &shared.contiguous).enumerate() {
                    assert!(is_inside(&next, shape), "{next:?} in {shared:?}");
                    assert_eq!(offset(&shared, &next), place + index * element_bytes, "{shared:?}");
                }
            }
        }
    });
}
