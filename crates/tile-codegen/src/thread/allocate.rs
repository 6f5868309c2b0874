//! Gives each buffer its place in shared memory. Buffers that are never in use together overlap.
//!
//! A buffer is in use from its first [`Kind::Touch`] to its last. Lowering touches one that must
//! outlast an iteration both before the loop and after it.

use std::ops::Range;

use super::{Kind, Program, Resource};

/// Every buffer starts on a line of the banks, which its swizzle relies on.
const ALIGNMENT: usize = 128;

/// A buffer this small stays clear of the next one, as reusing its place would cost a barrier.
const SMALL: usize = 1024;

pub(super) fn place_buffers(program: &mut Program) {
    let mut uses: Vec<Option<Range<usize>>> = vec![None; program.buffers.len()];
    let mut time = 0;
    program.body.walk(&mut |inst| {
        if let Kind::Touch(Resource::Shared(buffer), _) = inst.kind {
            time += 1;
            uses[buffer.0].get_or_insert(time..time).end = time + 1;
        }
    });
    let mut in_order: Vec<_> =
        uses.into_iter().enumerate().filter_map(|(buffer, time)| Some((buffer, time?))).collect();
    in_order.sort_by_key(|(_, time)| time.start);

    // What is in use, by rising offset: its bytes, and when it ends.
    let mut live: Vec<(Range<usize>, usize)> = Vec::new();
    for (index, time) in in_order {
        let buffer = &mut program.buffers[index];
        live.retain(|&(_, end)| end > time.start);
        let mut position = 0;
        while let Some((taken, _)) =
            live.get(position).filter(|(taken, _)| buffer.offset + buffer.bytes > taken.start)
        {
            buffer.offset = taken.end.next_multiple_of(ALIGNMENT);
            position += 1;
        }
        live.insert(
            position,
            (
                buffer.offset..buffer.offset + buffer.bytes,
                time.end + usize::from(buffer.bytes <= SMALL),
            ),
        );
    }
}
