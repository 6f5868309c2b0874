//! Keeps floats away from what a device may choose: the order of a sum, the sign of a zero that
//! comes from one, whether a product is fused into a sum, and the bits of a NaN.
//!
//! Floats are otherwise free to be anything, and integers always are.

use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, RegionId, UnaryOp, Value};

use super::Generator;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Size {
    /// A whole number from -3 to 3.
    Small,
    /// A sum of products of those, to which many more can be added in any order without rounding.
    Sum,
    #[default]
    Any,
}

/// What is known of every lane of a value.
#[derive(Clone, Copy, Default)]
pub struct Note {
    pub size: Size,
    /// Whether it is a float whose zeros may have either sign.
    pub loose: bool,
    /// Whether it may be padding.
    pub padded: bool,
    /// Whether it may differ between the lanes of a map.
    pub varies: bool,
    /// Whether any op uses it.
    pub used: bool,
}

impl Generator<'_> {
    pub(super) fn note(&mut self, value: Value) -> &mut Note {
        self.notes.entry(value).or_default()
    }

    /// Adds an op, and notes what follows for its results from its operands and its regions' yields.
    pub(super) fn results(
        &mut self,
        kind: OpKind,
        operands: &[Value],
        regions: &[RegionId],
    ) -> Vec<Value> {
        let results = self.b.op(kind, operands, regions).results.to_vec();
        let yields = regions.iter().flat_map(|&region| self.b.kernel()[region].yields.clone());
        let mut note = Note { size: self.size(kind, operands), ..Note::default() };
        for source in Vec::from_iter(yields.chain(operands.iter().copied())) {
            let source = self.note(source);
            source.used = true;
            note.loose |= source.loose;
            note.padded |= source.padded;
            note.varies |= source.varies;
        }
        for &result in &results {
            *self.note(result) =
                Note { loose: note.loose && self.type_of(result).dtype.is_float(), ..note };
        }
        results
    }

    pub(super) fn op(&mut self, kind: OpKind, operands: &[Value]) -> Value {
        self.results(kind, operands, &[])[0]
    }

    fn size(&self, kind: OpKind, operands: &[Value]) -> Size {
        use OpKind::{
            Binary, Broadcast, Cast, Constant, Fill, Permute, Reshape, Select, Slice, Take,
        };
        let of =
            |index: usize| self.notes.get(&operands[index]).map_or(Size::Any, |note| note.size);
        let larger = |x: Size, y: Size| if x < y { y } else { x };
        match kind {
            Constant(x) if x.to_f64().abs() <= 3.0 && x.to_f64().fract() == 0.0 => Size::Small,
            Broadcast(_) | Reshape(_) | Permute(_) | Slice(_) | Take => of(0),
            Cast(dtype) if dtype.is_float() && of(0) == Size::Small => Size::Small,
            Cast(_) if self.type_of(operands[0]).dtype == Dtype::Bool => Size::Small,
            Fill | Binary(BinaryOp::Min | BinaryOp::Max) => larger(of(0), of(1)),
            Select => larger(of(1), of(2)),
            _ => Size::Any,
        }
    }

    /// `tile`, made [`Size::Small`] if it is a float.
    pub(super) fn summable(&mut self, tile: Value) -> Value {
        let dtype = self.type_of(tile).dtype;
        if dtype.is_float() { self.small(tile, dtype) } else { tile }
    }

    /// `tile` as a small `dtype`. It wraps round rather than clamps, to stay sensitive to errors.
    pub(super) fn small(&mut self, mut tile: Value, dtype: Dtype) -> Value {
        if self.note(tile).size != Size::Small {
            let (whole, modulus) = (self.cast(tile, Dtype::I32), self.number(Dtype::I32, 4));
            tile = self.binary(BinaryOp::Rem, whole, modulus);
            self.note(tile).size = Size::Small;
        }
        self.cast(tile, dtype)
    }

    /// Notes that `tile` is a sum of small terms, taken in any order.
    pub(super) fn summed(&mut self, tile: Value) -> Value {
        let dtype = self.type_of(tile).dtype;
        self.note(tile).loose = dtype.is_float();
        self.note(tile).size = if dtype.is_narrow_float() { Size::Any } else { Size::Sum };
        tile
    }

    /// `tile`, with a known sign for each zero.
    pub(super) fn with_signs(&mut self, tile: Value) -> Value {
        if !self.note(tile).loose {
            return tile;
        }
        let zero = self.number(self.type_of(tile).dtype, 0);
        let sum = self.binary(BinaryOp::Add, tile, zero);
        self.note(sum).loose = false;
        sum
    }

    /// `tile`, with every bit known.
    pub(super) fn with_bits(&mut self, tile: Value) -> Value {
        let (tile, dtype) = (self.with_signs(tile), self.type_of(tile).dtype);
        if !dtype.is_float() || self.note(tile).size == Size::Small {
            return tile;
        }
        let (is_number, one) =
            (self.op(OpKind::Compare(CompareOp::Eq), &[tile, tile]), self.number(dtype, 1));
        self.op(OpKind::Select, &[is_number, tile, one])
    }

    /// A product that is the same whether or not a later sum is fused with it.
    pub(super) fn multiply(&mut self, x: Value, y: Value) -> Value {
        let dtype = self.type_of(x).dtype;
        if !dtype.is_float() || dtype.is_narrow_float() {
            return self.binary(BinaryOp::Mul, x, y);
        }
        if self.tape.one_in(2) {
            let product = self.binary(BinaryOp::Mul, x, y);
            return self.op(OpKind::Unary(UnaryOp::Abs), &[product]);
        }
        let [x, y] = [x, y].map(|factor| self.summable(factor));
        self.binary(BinaryOp::Mul, x, y)
    }
}
