//! The simplifications of elements that share a word, which keep them in it for as long as can be.

use tile_ir::{BinaryOp, Dtype};

use super::{Builder, Kind, Reg, Regs};

const UPPER_HALF: u32 = 0xffff_0000;

impl Builder {
    pub(super) fn simplify_pack(&mut self, element: Dtype, parts: &[Reg]) -> Option<Reg> {
        let source = |index: usize, kind| {
            self.definition(parts[index])
                .filter(|&(found, _)| found == kind)
                .map(|(_, operands)| operands[0])
        };
        let shared = |kind: &dyn Fn(usize) -> Kind| {
            source(0, kind(0)).filter(|&first| {
                (1..parts.len()).all(|index| source(index, kind(index)) == Some(first))
            })
        };
        if let Some(word) = shared(&|index| Kind::Unpack(element, index)) {
            return Some(word);
        }
        if !self.target.is_since_ampere() {
            return None;
        }
        if let Some(condition) = shared(&|_| Kind::Select).filter(|_| parts.len() > 1) {
            let [x, y] = [1, 2].map(|arm| {
                let arms = parts.iter().filter_map(|&part| Some(self.definition(part)?.1[arm]));
                self.pure(Kind::Pack(element), &arms.collect::<Regs>())
            });
            return Some(self.select(condition, x, y));
        }
        if parts.len() == 2
            && element.is_float()
            && let [Some(low), Some(high)] =
                [0, 1].map(|index| source(index, Kind::Convert(element)))
        {
            return Some(self.pure(Kind::PackConverted(element), &[low, high]));
        }
        let bytes = parts.iter().map(|&part| match self.definition(part)? {
            (Kind::Unpack(found, index), &[word]) if found == element && element.size() == 1 => {
                Some((word, index as u8))
            }
            _ => None,
        });
        let bytes: Vec<_> = bytes.collect::<Option<_>>()?;
        self.pick_bytes(std::array::from_fn(|index| bytes[index % bytes.len()]))
    }

    /// Chooses between a rounded `f32` and a constant before the rounding, which can then be of a pair.
    pub(super) fn select_before_narrowing(
        &mut self,
        condition: Reg,
        x: Reg,
        y: Reg,
    ) -> Option<Reg> {
        let (Kind::Convert(narrow @ (Dtype::F16 | Dtype::BF16)), &[single]) = self.definition(x)?
        else {
            return None;
        };
        let other = self.constant_of(y).filter(|other| !other.to_f64().is_nan())?;
        let other = self.constant(other.cast(Dtype::F32));
        let chosen = self.select(condition, single, other);
        Some(self.convert(chosen, narrow))
    }

    /// Picks straight from the words that `words` picked from.
    pub(super) fn simplify_bytes(&mut self, picks: [u8; 4], words: [Reg; 2]) -> Option<Reg> {
        let place = |words: &[Reg], pick: u8| (words[usize::from(pick / 4)], pick % 4);
        let direct = picks.map(|pick| place(&words, pick));
        let traced = direct.map(|(word, byte)| match self.definition(word) {
            Some((Kind::Bytes(inner), sources)) => place(sources, inner[usize::from(byte)]),
            _ => (word, byte),
        });
        (traced != direct).then(|| self.pick_bytes(traced))?
    }

    /// The word of these bytes, each given by its word and its index, if one instruction can make it.
    fn pick_bytes(&mut self, bytes: [(Reg, u8); 4]) -> Option<Reg> {
        let first = bytes[0].0;
        let second =
            bytes.iter().map(|&(word, _)| word).find(|&word| word != first).unwrap_or(first);
        let picks = bytes.map(|(word, byte)| if word == first { byte } else { 4 + byte });
        let is_enough = bytes.iter().all(|&(word, _)| word == first || word == second);
        is_enough.then(|| self.pure(Kind::Bytes(picks), &[first, second]))
    }

    /// The `f32` that equals `x`, if that is a `bf16` in a word. The assembler would first take it out.
    pub(super) fn widen_in_word(&mut self, x: Reg) -> Option<Reg> {
        let bits = match self.definition(x).filter(|_| self.target.is_since_ampere())? {
            (Kind::Unpack(Dtype::BF16, 0), &[word]) => self.with(BinaryOp::Shl, word, 16),
            (Kind::Unpack(Dtype::BF16, _), &[word]) => self.with(BinaryOp::And, word, UPPER_HALF),
            _ => return None,
        };
        Some(self.bitcast(bits, Dtype::F32))
    }

    /// The 16-bit float of type `dtype` that equals the `f32` `x`, if one is known to.
    pub fn narrow_source(&mut self, x: Reg, dtype: Dtype) -> Option<Reg> {
        if let Some(value) = self.constant_of(x) {
            return (value.cast(dtype).cast(Dtype::F32) == value)
                .then(|| self.constant(value.cast(dtype)));
        }
        let bits = match self.definition(x)? {
            (Kind::Convert(_), &[narrow]) if self.dtype(narrow) == dtype => return Some(narrow),
            (Kind::Bitcast(_), &[bits])
                if dtype == Dtype::BF16 && self.dtype(bits) == Dtype::U32 =>
            {
                bits
            }
            _ => return None,
        };
        let (Kind::Binary(op), &[word, constant]) = self.definition(bits)? else { return None };
        let half = match (op, self.constant_of(constant)?.bits() as u32) {
            (BinaryOp::Shl, 16) => 0,
            (BinaryOp::And, UPPER_HALF) => 1,
            _ => return None,
        };
        Some(self.pure(Kind::Unpack(dtype, half), &[word]))
    }
}
