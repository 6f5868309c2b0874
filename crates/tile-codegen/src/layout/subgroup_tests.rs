//! What must hold of layouts at every subgroup size.

use std::collections::{HashMap, HashSet};

use tile_ir::Shape;

use super::{Bit, Coord, Holder, Layout, MemoryOrder, RegisterMap, SharedLayout, Tiling};

const SHAPES: [[usize; 2]; 5] = [[16, 16], [128, 64], [48, 80], [176, 32], [16, 1024]];

/// The bits of a subgroup and of a block, and a shape.
fn cases() -> impl Iterator<Item = (usize, usize, Shape)> {
    let blocks = (2..=7).flat_map(|lanes| [lanes.max(5), 8].map(|threads| (lanes, threads)));
    blocks.flat_map(|(lanes, threads)| SHAPES.map(|it| (lanes, threads, Shape::new(&it).unwrap())))
}

fn placed(layout: &Layout, thread: usize, offset: &Coord) -> Coord {
    let set = layout.threads.iter().enumerate().filter(|(index, _)| thread >> index & 1 == 1);
    set.filter_map(|(_, bit)| *bit).fold(*offset, |coord, bit| bit.flipped(&coord))
}

/// The threads that hold each element. All are held, and by as many as hold copies.
fn holders(layout: &Layout, thread_bits: usize) -> HashMap<Coord, Vec<usize>> {
    let (mut holders, offsets) = (HashMap::<_, Vec<_>>::new(), RegisterMap::new(layout).offsets());
    for thread in 0..1 << thread_bits {
        let coords = offsets.iter().map(|offset| placed(layout, thread, offset));
        let exists = |coord: &Coord| (0..2).all(|axis| (coord[axis] as usize) < layout.shape[axis]);
        coords.filter(exists).for_each(|coord| holders.entry(coord).or_default().push(thread));
    }
    let copies = 1 << (layout.copies() & ((1 << thread_bits) - 1)).count_ones();
    assert_eq!(holders.len(), layout.shape.elements(), "{layout:?}");
    assert!(holders.values().all(|threads| threads.len() == copies), "{layout:?}");
    holders
}

/// In each turn, every element has a place of its own in the buffer.
fn assert_apart<'a>(shared: &SharedLayout, bytes: usize, coords: impl Iterator<Item = &'a Coord>) {
    let mut taken = HashSet::new();
    for coord in coords {
        let image = shared.of_coord(coord);
        let turn: Vec<_> = shared.turns.iter().map(|bit| bit.is_set(coord)).collect();
        let place = (image.flip + image.step) as usize;
        assert!(place + bytes <= shared.bytes && taken.insert((turn, place)), "{shared:?}");
    }
}

#[test]
fn a_bit_that_lanes_hold_stays_within_a_subgroup() {
    for (lane_bits, thread_bits, shape) in cases() {
        let order = MemoryOrder { shape, fastest: 1, vector_bits: 2, element_bytes: 4 };
        let layout = order.blocked(thread_bits, lane_bits, &[1]);
        let holders = holders(&layout, thread_bits);
        for bit in Bit::all(shape) {
            let (first, other) =
                (holders[&Coord::default()][0], holders[&bit.flipped(&Coord::default())][0]);
            let expected = match first ^ other {
                0 => Holder::Register,
                apart if apart < 1 << lane_bits => Holder::Lane,
                _ => Holder::Warp,
            };
            assert_eq!(layout.holder(bit, lane_bits), expected, "{layout:?}");
        }
        let transposed = MemoryOrder { fastest: 0, ..order }.blocked(thread_bits, lane_bits, &[]);
        assert_apart(&SharedLayout::between(&layout, &transposed, 4, 16 * 1024), 4, holders.keys());
    }
}

#[test]
fn subgroups_keep_off_a_reduced_axis() {
    for lane_bits in 2..=7 {
        let shape = Shape::new(&[64, 1024]).unwrap();
        let order = MemoryOrder { shape, fastest: 1, vector_bits: 2, element_bytes: 4 };
        let axes = order.blocked(8, lane_bits, &[1]).threads.map(|bit| bit.map(Bit::axis));
        assert!(
            (0..8).all(|index| axes[index] == Some(usize::from(index < lane_bits))),
            "{axes:?}"
        );
    }
}

#[test]
fn a_subgroup_has_the_same_elements_in_matrices_as_in_registers() {
    for ((lane_bits, thread_bits, shape), extents) in
        cases().zip([[8, 8], [16, 16], [16, 8]].into_iter().cycle())
    {
        let tiling = Tiling::new(shape, extents, lane_bits, thread_bits);
        let (holders, starts) = (holders(&tiling.registers, thread_bits), tiling.starts());
        for (&coord, threads) in &holders {
            let mut corner = coord;
            (0..2).for_each(|axis| corner[axis] -= coord[axis] % extents[axis] as u32);
            let has = |&thread: &usize| {
                starts.iter().any(|start| placed(&tiling.subgroups, thread, start) == corner)
            };
            assert!(has(&threads[0]), "{tiling:?}");
        }
        assert_apart(&tiling.exchange(16 * 1024), 4, holders.keys());
        assert_apart(
            &SharedLayout::lines(shape, lane_bits % 2, 2, thread_bits == 8),
            2,
            holders.keys(),
        );
    }
}
