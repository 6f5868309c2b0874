//! Random maps, with branches, loops and memory accesses in each lane.

use super::{Author, CELLS};

impl Author {
    pub(super) fn map(&mut self, x: &str, y: &str) -> String {
        self.lines.push(format!("%outer = fill {y}, 2"));
        let result = self.op(format!("map %p = {x}, %q = {y} {{"));
        let mut lane = self.lane_expression(&["%p".to_string(), "%q".to_string()], 2);
        if self.rng.u8(..4) == 0 {
            let taken = self.lane_take(x, "%q");
            lane = self.op(format!("add {lane}, {taken}"));
        }
        self.lines.push(format!("yield {lane} }}"));
        result
    }

    fn lane_take(&mut self, tile: &str, x: &str) -> String {
        let position = self.define(format!(": u64 = cast {x}"));
        self.op(format!("take {tile}, {position}"))
    }

    /// A mask and an offset.
    fn lane_place(&mut self, x: &str) -> String {
        let position = self.define(format!(": u64 = cast {x}"));
        let mask = self.op(format!("lt {position}, {CELLS}"));
        format!("{mask}, {}", self.define(format!(": i64 = cast {position}")))
    }

    fn lane_leaf(&mut self, x: &str, y: &str) -> String {
        match self.rng.u8(..10) {
            0 => self.lane_take("%outer", x),
            1 => {
                let place = self.lane_place(x);
                self.op(format!("gather cells, {place}"))
            }
            // Counting by ones gives the same in any order.
            2 | 3 => {
                let place = self.lane_place(x);
                self.op(format!("atomic_add relaxed tallies, {place}, 1"));
                y.to_string()
            }
            4 => {
                // Each lane has a tile of its own.
                let pair = self.define(format!(": {}[2] = broadcast {y}", self.dtype));
                let shifted = self.op(format!("slice {pair}, 0, -1, 3"));
                let sums = self.scan("scan 0", &shifted, &shifted);
                self.lane_take(&sums, x)
            }
            _ => {
                let op = self.pick(&["add", "sub", "mul"]);
                self.op(format!("{op} {x}, {y}"))
            }
        }
    }

    fn lane_expression(&mut self, known: &[String], depth: usize) -> String {
        let mut choices = known.to_vec();
        choices.push(self.literal());
        let (x, y) = (self.pick(&choices), self.pick(&choices));
        let mut arm = |author: &mut Author, extra: Option<String>| {
            choices.extend(extra);
            let lane = author.lane_expression(&choices, depth - 1);
            author.lines.push(format!("yield {lane} }}"));
        };
        let kind = self.rng.u8(..if depth == 0 { 1 } else { 4 });
        if kind == 0 {
            return self.lane_leaf(&x, &y);
        }
        if kind == 1 {
            let condition = self.op(format!("lt {x}, {y}"));
            let result = self.op(format!("if {condition} {{"));
            arm(self, None);
            self.lines.push("else {".to_string());
            arm(self, None);
            return result;
        }
        let end = self.define(format!(": i8 = cast {x}"));
        let (end, id) = (self.op(format!("rem {end}, 3")), self.lines.len());
        if kind == 2 {
            let result = self.op(format!("for %i: i8 in -1..{end} carry %v{id} = {y} {{"));
            arm(self, Some(format!("%v{id}")));
            return result;
        }
        let result = self.define(format!(", %count = loop carry %v{id} = {y}, %i: i8 = 0 {{"));
        let (again, next) = (self.op(format!("lt %i, {end}")), self.op("add %i, 1".to_string()));
        choices.push(format!("%v{id}"));
        let lane = self.lane_expression(&choices, depth - 1);
        self.lines.push(format!("yield {again}, {lane}, {next} }}"));
        result
    }
}
