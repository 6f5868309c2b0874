//! Sorts. The keys of a lane are packed into one word if their ranges allow, and the sorted axis is
//! made the last in memory.

use tile_ir::{BinaryOp, Dtype, Op, Shape, Type, Value};

use super::Planner;
use super::draft::{Draft, Node};
use super::frame::Buffer;
use super::fusion::Sink;
use super::values::Place;
use crate::analysis::long_axes;
use crate::kernels;
use crate::plan::{Reg, View};

impl Planner<'_> {
    pub(super) fn sort(&mut self, op: &Op, axis: usize) {
        let width = |&key: &Value| u128::BITS - self.analysis.bounds[key].max().leading_zeros();
        let widths: Vec<u32> = op.operands.iter().map(|key| width(key).max(1)).collect();
        let ty = self.kernel.type_of(op.operands[0]);
        if op.operands.len() == 1
            && ty.dtype.size() >= 4
            && widths[0] > 4 * ty.dtype.size() as u32
            && long_axes(ty.shape).all(|it| it <= axis)
        {
            // It is packed already.
            let words = self.take(op.operands[0]);
            self.sort_words(op, axis, words, ty.dtype);
            return self.define(op.results[0], Place::Buffer(words));
        }
        match widths.iter().sum() {
            ..=32_u32 => self.sort_packed(op, axis, &widths, Dtype::U32),
            33..=64 => self.sort_packed(op, axis, &widths, Dtype::U64),
            _ => self.sort_apart(op, axis),
        }
    }

    fn sort_packed(&mut self, op: &Op, axis: usize, widths: &[u32], word: Dtype) {
        let shape = self.kernel.shape(op.operands[0]);
        let ty = Type { dtype: word, shape };
        let words = self.frame.buffer_for(ty);
        let packed = self.with_axis_last(words.address, ty, axis);

        let (mut draft, mut all) = (Draft::new(shape, [axis].into_iter()), None);
        for (&key, &width) in op.operands.iter().zip(widths) {
            let (view, dtype) = (self.view(key), self.kernel.dtype(key));
            let key = draft.read(&mut self.frame, &view, dtype.size());
            let key = draft.chain(&kernels::cast(dtype, word), [key; 3]);
            all = Some(all.map_or(key, |higher| {
                let raised =
                    self.with_constant(&mut draft, BinaryOp::Shl, word, higher, width.into());
                draft.chain(&[kernels::binary(BinaryOp::Or, word)], [raised, key, key])
            }));
        }
        draft.write(&mut self.frame, all.expect("a sort has a key"), &packed, word.size());
        draft.emit(&mut self.frame);
        op.operands.iter().for_each(|&key| self.release(key));

        self.sort_words(op, axis, words, word);

        for (index, &result) in op.results.iter().enumerate() {
            if self.uses[result] == 0 {
                continue;
            }
            let (mut draft, ty) =
                (Draft::new(shape, [axis].into_iter()), self.kernel.type_of(result));
            draft.reach = self.reach(result);
            let mut key = draft.read(&mut self.frame, &packed, word.size());
            if let below @ 1.. = widths[index + 1..].iter().sum::<u32>() {
                key = self.with_constant(&mut draft, BinaryOp::Shr, word, key, below.into());
            }
            if index != 0 {
                key = self.with_constant(
                    &mut draft,
                    BinaryOp::And,
                    word,
                    key,
                    (1 << widths[index]) - 1,
                );
            }
            let key = draft.chain(&kernels::cast(word, ty.dtype), [key; 3]);
            let buffer = self.frame.buffer_for(ty);
            let view = self.frame.dense(buffer.address, ty);
            draft.write(&mut self.frame, key, &view, ty.dtype.size());
            draft.emit(&mut self.frame);
            self.define(result, Place::Buffer(buffer));
        }
        self.frame.free(words);
    }

    fn sort_words(&mut self, op: &Op, axis: usize, words: Buffer, word: Dtype) {
        let shape = self.kernel.shape(op.operands[0]);
        let scratch = self.frame.buffer(kernels::network_lanes(shape[axis]) * word.size());
        let routine = kernels::sort_words(rows(shape, axis), shape[axis], word.size());
        let wanted = self.reach(op.results[0])[axis];
        self.routine(routine, &[words.address, scratch.address, wanted], &[]);
        self.frame.free(scratch);
    }

    fn with_constant(
        &mut self,
        draft: &mut Draft,
        op: BinaryOp,
        dtype: Dtype,
        x: Node,
        bits: u64,
    ) -> Node {
        let constant = self.frame.constant(bits);
        let y = draft.splat(&mut self.frame, constant, dtype.size());
        draft.chain(&[kernels::binary(op, dtype)], [x, y, y])
    }

    fn sort_apart(&mut self, op: &Op, axis: usize) {
        let shape = self.kernel.shape(op.operands[0]);
        let scratch = [4, 8].map(|size| self.frame.buffer(size * shape[axis]));
        let mut keys = Vec::new();
        for &key in &op.operands {
            let ty = self.kernel.type_of(key);
            let buffer = self.frame.buffer_for(ty);
            let view = self.with_axis_last(buffer.address, ty, axis);
            self.consume(key, Sink::Write(view.clone(), ty.dtype));
            keys.push((buffer, view, ty));
        }
        let sizes = keys.iter().map(|(.., ty)| ty.dtype.size()).collect();
        let buffers = scratch.into_iter().chain(keys.iter().map(|key| key.0));
        let addresses: Vec<Reg> = buffers.map(|buffer| buffer.address).collect();
        self.routine(kernels::sort_keys(rows(shape, axis), shape[axis], sizes), &addresses, &[]);
        scratch.into_iter().for_each(|buffer| self.frame.free(buffer));
        for (&result, (buffer, view, ty)) in op.results.iter().zip(keys) {
            let sorted = self.frame.buffer_for(ty);
            let dense = self.frame.dense(sorted.address, ty);
            self.copy(&dense, &view, ty);
            self.frame.free(buffer);
            self.define(result, Place::Buffer(sorted));
        }
    }

    /// A tile at `address` that would be row-major if `axis` were moved to the end.
    fn with_axis_last(&mut self, address: Reg, ty: Type, axis: usize) -> View {
        let (others, size) = (ty.shape.with_extent(axis, 1), ty.dtype.size());
        let stride = |at: usize| {
            if at == axis {
                size
            } else {
                others[at + 1..].iter().product::<usize>() * ty.shape[axis] * size
            }
        };
        let strides = (0..ty.shape.rank()).map(|at| self.frame.constant(stride(at) as u64));
        View { address, strides: strides.collect() }
    }
}

fn rows(shape: Shape, axis: usize) -> usize {
    shape.elements() / shape[axis]
}
