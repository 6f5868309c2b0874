//! Random statements that move lanes, or go to memory lane by lane.

use super::{Author, CELLS, Extents};

impl Author {
    /// Writes one, and returns the tile that it makes, if any.
    pub(super) fn lane_statement(
        &mut self,
        x: &str,
        y: &str,
        extents: Extents,
    ) -> Option<(String, Extents)> {
        let axis = self.rng.usize(..2);
        let along = |len: usize| if axis == 0 { [len, extents[1]] } else { [extents[0], len] };
        let order = self.pick(&["", "", "reversed"]);
        Some(match self.rng.u8(..12) {
            0 | 1 => {
                let (start, len) = (self.rng.i32(-2..4), self.extents()[0]);
                (self.op(format!("slice {x}, {axis}, {start}, {len} {order}")), along(len))
            }
            2 if extents[axis] < 4 => {
                (self.concatenate(x, y, axis, extents[axis]), along(2 * extents[axis]))
            }
            2 | 3 => {
                let own = self.extents();
                let positions = self.positions(own);
                (self.op(format!("take {x}, {positions}")), own)
            }
            4 => (self.scan(&format!("scan {axis} {order}"), x, y), extents),
            5 => (self.scan(&format!("fold {axis}"), x, y), along(1)),
            6 => {
                let [x, y] = [x, y].map(|x| self.define(format!(": u8{extents:?} = cast {x}")));
                self.lines.push(format!("%key, %value = sort {axis}, {x}, {y}"));
                let chosen = self.pick(&["%key", "%value"]);
                (self.typed(extents, format!("cast {chosen}")), extents)
            }
            7 => {
                let positions = self.positions(extents);
                let counts = self.define(format!(": u32[4] = histogram {positions}"));
                let counts = self.define(format!(": u32[1, 4] = reshape {counts}"));
                (self.typed([1, 4], format!("cast {counts}")), [1, 4])
            }
            8 => {
                let (mask, offsets) = self.places(x, y, extents);
                (self.op(format!("gather cells, {mask}, {offsets}")), extents)
            }
            9 => (self.update(x, y, extents), extents),
            10 => {
                // One value, so that it does not matter which lane wins.
                let ((mask, offsets), value) = (self.places(x, y, extents), self.literal());
                let value = self.op(format!("select true, {value}, {y}"));
                self.lines.push(format!("scatter cells, {mask}, {offsets}, {value}"));
                return None;
            }
            _ if self.rng.bool() => {
                let table = self.define(format!(": {}[3] = table [3, -1, 2]", self.dtype));
                let positions = self.positions(extents);
                (self.op(format!("take {table}, {positions}")), extents)
            }
            _ => {
                let index = self.index();
                self.lines.push(format!("%ends = eq {index}, 2\n if %ends {{ exit }}"));
                return None;
            }
        })
    }

    fn concatenate(&mut self, x: &str, y: &str, axis: usize, len: usize) -> String {
        let (both, thin) = (2 * len, [[2 * len, 1], [1, 2 * len]][axis]);
        let first = self.op(format!("slice {x}, {axis}, 0, {both}"));
        let second = self.op(format!("slice {y}, {axis}, -{len}, {both}"));
        let mask = self.define(format!(": bool[{both}] = lanes_below {len}"));
        let mask = self.define(format!(": bool{thin:?} = reshape {mask}"));
        self.op(format!("select {mask}, {first}, {second}"))
    }

    /// Small `u64`s: one number, the lanes' own, or some that come from data.
    fn positions(&mut self, extents: Extents) -> String {
        let op = match self.rng.u8(..5) {
            0 => format!("broadcast {}", self.rng.u8(..5)),
            1 => format!("broadcast {}", self.index()),
            2 => {
                let iota = self.define(format!(": u64[{}] = iota", extents[0] * extents[1]));
                format!("reshape {iota}")
            }
            _ => format!("cast {}", self.tile(extents)),
        };
        self.define(format!(": u64{extents:?} = {op}"))
    }

    /// A mask, and offsets that are safe only under it.
    fn places(&mut self, x: &str, y: &str, extents: Extents) -> (String, String) {
        let positions = self.positions(extents);
        let mut mask = self.op(format!("lt {positions}, {CELLS}"));
        if self.rng.bool() {
            let more = self.op(format!("le {x}, {y}"));
            mask = self.op(format!("and {mask}, {more}"));
        }
        (mask, self.define(format!(": i64{extents:?} = cast {positions}")))
    }

    fn update(&mut self, x: &str, y: &str, extents: Extents) -> String {
        let (mask, offsets) = self.places(x, y, extents);
        let ordering = self.pick(&["relaxed", "relaxed", "acq_rel"]);
        let update = match self.pick(&["add", "max", "compare_exchange"]) {
            "compare_exchange" => {
                format!("compare_exchange {ordering} cells, {mask}, {offsets}, 1, {y}")
            }
            op => format!("{op} {ordering} cells, {mask}, {offsets}, {x}"),
        };
        // Old values depend on the order of the lanes, which splitting keeps only when they are used.
        if update.starts_with("compare") || self.rng.bool() {
            let old = self.op(format!("atomic_{update}"));
            self.lines.push(format!("store c[0, 0], {old}"));
            return old;
        }
        self.op(format!("atomic_{update}"));
        x.to_string()
    }

    pub(super) fn scan(&mut self, head: &str, x: &str, y: &str) -> String {
        match self.rng.u8(..3) {
            0 => self.op(format!("{head} (%a, %b) = {x} from 0 {{ %c = add %a, %b\n yield %c }}")),
            1 => self.op(format!(
                "{head} (%a, %b) = {x} from -9 {{
                  %less = lt %a, %b\n %c = if %less {{ yield %b }} else {{ yield %a }}\n yield %c
                }}"
            )),
            _ => self.define(format!(
                ", %scale = {head} (%h, %g) = {x} from 0, (%m, %l) = {y} from 1 {{
                  %h = mul %h, %l\n %h = add %h, %g\n %m = mul %m, %l\n yield %h, %m
                }}"
            )),
        }
    }
}
