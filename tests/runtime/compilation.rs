//! Warming up, and the events that tell of compilation.

use tile_kernel::ViewMut;
use tile_kernel::prelude::*;

use crate::events::events_of;
use crate::{Outcome, gpu, vector};

#[tile_kernel]
fn negate(x: &mut Tensor<i32, 1>) {
    x.store([0], -x.load([0], [4]));
}

#[test]
fn warming_up_leaves_a_launch_nothing_to_compile_and_says_why_it_compiled() -> Outcome {
    for device in [Device::cpu(), gpu()] {
        let mut x = vector(&device, &[1, 2, 3, 4])?;
        let mut code = None;
        let events = events_of(|| warm_up!(negate(&mut x), grid = [1]).map(|it| code = it));
        assert_eq!(x.to_vec()?, [1, 2, 3, 4]);
        let (made, target) = (&events[0], device.target());
        assert_eq!(
            [&made["kernel"], &made["target"]],
            ["negate", target.map_or("cpu", Target::name)]
        );
        assert!(made["reason"].starts_with("first use") && made["elapsed"].ends_with('s'));
        assert_eq!(events.len(), if target.is_some() { 2 } else { 1 });
        assert_eq!(code.as_ref().map(|code| code.target()), target);
        let registers = code.and_then(|code| code.registers());
        assert_eq!(registers.is_some(), device.driver_version().is_some());

        assert!(events_of(|| launch!(negate(&mut x), grid = [1])).is_empty());
        let events = events_of(|| launch!(negate(&mut x.slice_mut([1..])?), grid = [1]));
        assert!(events[0]["reason"].contains("the divisors of the extents of `x`"), "{events:?}");
        assert_eq!(x.to_vec()?, [-1, 2, 3, 4]);
    }
    Ok(())
}

#[test]
fn an_expression_compiles_nothing_for_other_scalars_lengths_or_ranks() -> Outcome {
    for device in [Device::cpu(), gpu()] {
        let mut x = vector(&device, &[1; 96])?;
        let scale = |x: &mut ViewMut<'_, i32, 2>, by| events_of(|| x.update(|x| x * by - 1));
        assert!(!scale(&mut x.slice_mut([..32])?.reshape([1, 32])?, 3).is_empty());
        assert!(scale(&mut x.view_mut().reshape([8, 12])?.permute([1, 0])?, 5).is_empty());
        assert_eq!(x.to_vec()?[31..33], [9, 4]);
    }
    Ok(())
}
