//! Gives each buffer its place in shared memory. Buffers that are never in use together overlap.
//!
//! A buffer is in use from its first [`Kind::Touch`] to its last, and to the end of any loop that it
//! is filled before and touched in.

use std::ops::Range;

use super::{Block, Kind, Program, Resource};

/// A buffer this small stays clear of the next one, as reusing its place would cost a barrier.
const SMALL: usize = 1024;

type Uses = Vec<Option<Range<usize>>>;

pub(super) fn place_buffers(program: &mut Program) {
    let mut uses: Uses = vec![None; program.buffers.len()];
    find_uses(&program.body, &mut uses, &mut 1);
    let in_use = |(index, time): (usize, Option<_>)| {
        Some((index, if program.buffers[index].lasts { 0..usize::MAX } else { time? }))
    };
    let mut in_order: Vec<_> = uses.into_iter().enumerate().filter_map(in_use).collect();
    in_order.sort_by_key(|(index, time)| {
        (time.start, std::cmp::Reverse(program.buffers[*index].alignment))
    });

    // What is in use, by rising offset: its bytes, and when it ends.
    let mut live: Vec<(Range<usize>, usize)> = Vec::new();
    for (index, time) in in_order {
        let buffer = &mut program.buffers[index];
        live.retain(|&(_, end)| end > time.start);
        let mut position = 0;
        while let Some((taken, _)) =
            live.get(position).filter(|(taken, _)| buffer.offset + buffer.bytes > taken.start)
        {
            buffer.offset = taken.end.next_multiple_of(buffer.alignment);
            position += 1;
        }
        let end = time.end.saturating_add((buffer.bytes <= SMALL).into());
        live.insert(position, (buffer.offset..buffer.offset + buffer.bytes, end));
    }
}

fn find_uses(block: &Block, uses: &mut Uses, time: &mut usize) {
    for inst in &block.insts {
        let start = *time;
        if let Kind::Touch(Resource::Shared(buffer), _) = inst.kind {
            *time += 1;
            uses[buffer.0].get_or_insert(start..start).end = *time;
        }
        inst.blocks.iter().for_each(|inner| find_uses(inner, uses, time));
        if inst.kind == Kind::Loop {
            uses.iter_mut()
                .flatten()
                .filter(|used| used.start < start && used.end > start)
                .for_each(|used| used.end = *time);
        }
    }
}
