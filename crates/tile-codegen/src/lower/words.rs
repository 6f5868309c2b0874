//! Elements as the 32- and 64-bit words that memory and shuffles move.

use smallvec::SmallVec;
use tile_ir::{CompareOp, Dtype};

use crate::thread::{Builder, Kind, Reg, Regs, Space};

pub(super) type Elements = SmallVec<[Reg; 16]>;

/// The word that holds elements of `dtype`.
pub(super) fn word_type(dtype: Dtype) -> Dtype {
    if dtype.size() == 8 { Dtype::U64 } else { Dtype::U32 }
}

/// An 8-bit float is just a byte until it is converted.
fn held_as(dtype: Dtype) -> Dtype {
    if dtype.is_float() && dtype.size() == 1 { Dtype::U8 } else { dtype }
}

/// `elements` side by side. What they leave of a word is junk.
pub(super) fn pack(b: &mut Builder, dtype: Dtype, elements: &[Reg]) -> Regs {
    let (word, dtype) = (word_type(dtype), held_as(dtype));
    if dtype == Dtype::Bool {
        let (one, zero) = (b.int(word, 1), b.int(word, 0));
        let bytes: Elements = elements.iter().map(|&truth| b.select(truth, one, zero)).collect();
        return pack(b, Dtype::U8, &bytes);
    }
    let join = |parts: &[Reg]| match parts {
        &[whole] if !dtype.is_narrow_float() => b.bitcast(whole, word),
        _ => b.pure(Kind::Pack(dtype), parts),
    };
    elements.chunks(word.size() / dtype.size()).map(join).collect()
}

/// The first `count` elements of `words`.
pub(super) fn unpack(b: &mut Builder, dtype: Dtype, words: &[Reg], count: usize) -> Elements {
    if dtype == Dtype::Bool {
        return unpack(b, Dtype::U8, words, count)
            .into_iter()
            .map(|byte| b.is(byte, CompareOp::Ne, 0))
            .collect();
    }
    let dtype = held_as(dtype);
    let per_word = word_type(dtype).size() / dtype.size();
    let element = |index: usize| match per_word {
        1 => b.bitcast(words[index], dtype),
        _ => b.pure(Kind::Unpack(dtype, index % per_word), &[words[index / per_word]]),
    };
    (0..count).map(element).collect()
}

/// The words of `count` elements at `address`, or zeros unless `wanted`.
pub(super) fn load(
    b: &mut Builder,
    space: Space,
    wanted: Reg,
    (address, offset): (Reg, i32),
    dtype: Dtype,
    count: usize,
) -> Regs {
    let (bytes, word) = (count * dtype.size(), word_type(dtype));
    b.emit(
        Kind::Load { space, bytes, offset },
        &[wanted, address],
        word,
        bytes.div_ceil(word.size()),
    )
}

/// Writes `elements` at `address`, if `wanted`.
pub(super) fn store(
    b: &mut Builder,
    space: Space,
    wanted: Reg,
    (address, offset): (Reg, i32),
    dtype: Dtype,
    elements: &[Reg],
) {
    let words = pack(b, dtype, elements);
    b.act(
        Kind::Store { space, bytes: elements.len() * dtype.size(), offset },
        &[&[wanted, address], &words[..]].concat(),
    );
}
