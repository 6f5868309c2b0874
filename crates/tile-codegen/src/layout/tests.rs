//! What must hold of every layout, checked by listing the elements of random ones.

use std::collections::HashSet;

use fastrand::Rng;

use super::*;

/// The layout of a load of `shape`, with a random vector width, fastest axis and reduced axis.
fn random_layout(rng: &mut Rng, shape: Shape, thread_bits: usize) -> Layout {
    let fastest = rng.usize(..shape.rank());
    let vector_bits = rng.usize(0..=3).min(shape[fastest].trailing_zeros() as usize);
    let order = MemoryOrder { shape, fastest, vector_bits, element_bytes: 2 };
    order.blocked(thread_bits, LANE_BITS, &[rng.usize(..shape.rank())])
}

/// Calls `check` with many shapes, most of which are not powers of two, and thread counts.
fn for_random_shapes(mut check: impl FnMut(&mut Rng, Shape, usize)) {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let extents: Vec<_> = (0..rng.usize(1..=3)).map(|_| rng.usize(1..=16)).collect();
        let thread_bits = rng.usize(LANE_BITS..=8);
        check(&mut rng, Shape::new(&extents).unwrap(), thread_bits);
    }
}

/// The element in each register of `thread`, whether or not it is inside the shape.
pub(super) fn held(layout: &Layout, thread: usize) -> Vec<Coord> {
    let bits = layout.threads.iter().enumerate().filter(|(index, _)| thread >> index & 1 == 1);
    let placed =
        |offset| bits.clone().flat_map(|(_, bit)| bit).fold(offset, |at, b| b.flipped(&at));
    RegisterMap::new(layout).offsets().into_iter().map(placed).collect()
}

pub(super) fn is_inside(coord: &Coord, shape: Shape) -> bool {
    coord.iter().zip(shape.iter()).all(|(&at, &extent)| (at as usize) < extent)
}

pub(super) fn elements(shape: Shape) -> Vec<Coord> {
    RegisterMap::new(&Layout::replicated(shape)).offsets()
}

pub(super) fn offset(shared: &SharedLayout, coord: &Coord) -> usize {
    let image = shared.of_coord(coord);
    (image.flip + image.step) as usize
}

#[test]
fn each_element_has_one_owner() {
    for_random_shapes(|rng, shape, thread_bits| {
        let layout = random_layout(rng, shape, thread_bits);
        let owners = (0..1 << thread_bits).filter(|&thread| thread as u32 & layout.copies() == 0);
        let mut owned: Vec<_> = owners.flat_map(|thread| held(&layout, thread)).collect();
        owned.retain(|coord| is_inside(coord, shape));
        owned.sort_unstable();
        assert_eq!(owned, elements(shape), "{layout:?}");
    });
}

#[test]
fn a_register_is_found_from_its_offset() {
    for_random_shapes(|rng, shape, thread_bits| {
        let map = RegisterMap::new(&random_layout(rng, shape, thread_bits));
        let found: Vec<_> = map.offsets().iter().map(|offset| map.index(offset)).collect();
        assert_eq!(found, (0..map.len()).map(Some).collect::<Vec<_>>());
    });
}

#[test]
fn a_conversion_gives_each_element_its_own_place() {
    for_random_shapes(|rng, shape, thread_bits| {
        let [writer, reader] = [(); 2].map(|()| random_layout(rng, shape, thread_bits));
        let bytes = 1 << rng.usize(0..=3);
        let shared = SharedLayout::between(&writer, &reader, bytes, usize::MAX);
        let places: HashSet<_> = elements(shape).iter().map(|at| offset(&shared, at)).collect();
        assert_eq!(places.len(), shape.elements(), "{shared:?}");
        assert!(places.iter().all(|place| place % bytes == 0 && place + bytes <= shared.bytes));
    });
}

#[test]
fn a_transpose_has_no_bank_conflicts() {
    let shape = Shape::new(&[64, 64]).unwrap();
    let [rows, columns] = [1, 0].map(|fastest| {
        MemoryOrder { shape, fastest, vector_bits: 0, element_bytes: 4 }.blocked(7, LANE_BITS, &[])
    });
    let shared = SharedLayout::between(&rows, &columns, 4, usize::MAX);
    let vector_bytes = 4 << shared.contiguous.len();
    let phase = 128 / vector_bytes;
    for layout in [rows, columns] {
        let banks = (0..phase).map(|lane| offset(&shared, &held(&layout, lane)[0]) % 128);
        assert_eq!(banks.collect::<HashSet<_>>().len(), phase, "{layout:?}");
    }
}

#[test]
fn panels_follow_the_swizzle_of_tma() {
    for (length, width) in [(16, 32), (32, 64), (64, 128), (192, 128)] {
        let shape = Shape::new(&[24, length]).unwrap();
        let shared = Panels::new(24, length, 2).unwrap().layout(shape, 1);
        for at in elements(shape) {
            let (line, byte) = (at[0] as usize, 2 * at[1] as usize);
            let plain = byte / width * 24 * width + line * width + byte % width;
            let swizzled = plain ^ ((plain >> 7) % (width / 16)) << 4;
            assert_eq!(offset(&shared, &at), swizzled, "{at:?} of {shape:?}");
        }
    }
}
