//! The type rules of the ops that own regions.

use super::{Checked, Types, Typing};
use crate::{Dtype, Mistake, OpKind, Type};

impl Typing<'_> {
    pub(super) fn branch(&self) -> Checked<Types> {
        let (&[then, otherwise], [condition]) = (self.regions, self.types()?) else {
            return Err(self.malformed("takes two regions"));
        };
        if condition != Type::scalar(Dtype::Bool) {
            let error = self.error(
                Mistake::Shape,
                format!("`if` needs one `bool`, but this condition is {condition}"),
            );
            return Err(error.help("choose lane by lane with `select(mask, a, b)`").into());
        }
        let (then, otherwise) = (&self.kernel[then], &self.kernel[otherwise]);
        self.require(
            then.params.is_empty() && otherwise.params.is_empty(),
            "gives its regions nothing",
        )?;
        let results = self.types_of(&then.yields);
        self.require(
            results == self.types_of(&otherwise.yields),
            "has arms that yield different types",
        )?;
        Ok(results)
    }

    pub(super) fn counted_loop(&self) -> Checked<Types> {
        let (&[body], [start, end, carried @ ..]) = (self.regions, self.operands) else {
            return Err(self.malformed("takes two bounds and a region"));
        };
        let counter = self.kernel.type_of(*start);
        if !counter.is_scalar() || !counter.dtype.is_int() || counter != self.kernel.type_of(*end) {
            let message = format!(
                "`for` needs two integers of one type, but this range is {counter}..{}",
                self.kernel.type_of(*end)
            );
            return Err(self
                .error(Mistake::Shape, message)
                .help("make a tile of one element a scalar with `.reshape([])`")
                .into());
        }
        let (body, results) = (&self.kernel[body], self.types_of(carried));
        let params = self.types_of(&body.params);
        self.require(
            params.split_first() == Some((&counter, &results)),
            "must give its region the counter and the carried values",
        )?;
        self.require(
            self.types_of(&body.yields) == results,
            "changes the type of a carried value",
        )?;
        Ok(results)
    }

    pub(super) fn map(&self) -> Checked<Types> {
        let &[body] = self.regions else { return Err(self.malformed("takes one region")) };
        let (body, shape) = (&self.kernel[body], self.common_shape()?);
        let lanes = self.operands.iter().map(|&operand| Type::scalar(self.kernel.dtype(operand)));
        self.require(
            lanes.eq(self.types_of(&body.params)),
            "must give its region one scalar of each operand",
        )?;
        let yields = self.types_of(&body.yields);
        if let Some(tile) = yields.iter().find(|ty| !ty.is_scalar()) {
            let error = self.error(
                Mistake::Shape,
                format!("`map` needs a scalar for each lane, but gets {tile}"),
            );
            return Err(error.help("pass every tile that the closure uses to `map` itself").into());
        }
        Ok(yields.iter().map(|&ty| Type { shape, ..ty }).collect())
    }

    pub(super) fn open_loop(&self) -> Checked<Types> {
        let &[body] = self.regions else { return Err(self.malformed("takes one region")) };
        let (body, results) = (&self.kernel[body], self.types_of(self.operands));
        self.require(
            self.types_of(&body.params) == results,
            "must give its region the carried values",
        )?;
        let yields = self.types_of(&body.yields);
        self.require(
            yields.split_first() == Some((&Type::scalar(Dtype::Bool), &results)),
            "must yield one `bool`, then the carried values",
        )?;
        Ok(results)
    }

    pub(super) fn scan(&self, axis: usize) -> Checked<Types> {
        let &[body] = self.regions else { return Err(self.malformed("takes one region")) };
        let (tiles, identities) = self.operands.split_at(self.operands.len() / 2);
        let shape = Typing { operands: tiles, ..*self }.common_shape()?;
        let (body, tiles, scalars) =
            (&self.kernel[body], self.types_of(tiles), self.types_of(identities));
        let matched = tiles
            .iter()
            .map(|tile| (tile.shape, Type::scalar(tile.dtype)))
            .eq(scalars.iter().map(|&scalar| (shape, scalar)));
        self.require(
            matched && !tiles.is_empty(),
            "takes tiles of one shape, then a scalar for each",
        )?;
        let combines = *self.types_of(&body.params) == scalars.repeat(2)
            && self.types_of(&body.yields) == scalars;
        self.require(combines, "must combine two scalars of each tile into one")?;
        self.tile_axis(axis, shape)?;
        let shape =
            if matches!(self.kind, OpKind::Fold(_)) { shape.with_extent(axis, 1) } else { shape };
        Ok(tiles.into_iter().map(|tile| Type { shape, ..tile }).collect())
    }
}
