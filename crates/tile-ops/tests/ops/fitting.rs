//! The default tiles of large operands fit each GPU's shared memory. The work is recorded, which
//! compiles it, and never run.

use tile_kernel::prelude::*;
use tile_ops::{Activation, Attended, Attention, Decoding, WeightOf};

use crate::harness::Outcome;

fn compile_on_each_gpu(work: impl Fn(&Device) -> Outcome) -> Outcome {
    let compile = |device: Device| {
        let none: [Tensor<u8, 1>; 0] = [];
        Graph::record(&device, none, |_| work(&device)).map(drop)
    };
    if std::env::var_os("TILE_DEVICE").is_some_and(|name| !name.is_empty()) {
        return compile(Device::best()?);
    }
    // Those with the least shared memory for each way of loading.
    let targets = [Target::Sm75, Target::Sm86, Target::Sm90a, Target::Sm120];
    targets.into_iter().try_for_each(|target| compile(Device::simulated(target, 0)?))
}

fn products<A: Float, B: WeightOf<A>>(device: &Device) -> Outcome {
    let b = Tensor::<B, 2>::scratch(device, [512, 512])?;
    for m in [32, 512] {
        let (a, mut c) =
            (Tensor::<A, 2>::scratch(device, [m, 512])?, Tensor::scratch(device, [m, 512])?);
        tile_ops::matmul::<A, B, A>(&a, &b, &mut c)?;
        tile_ops::gated_matmul(&a, &b.t(), &b.t(), &mut c, Activation::Relu)?;
    }
    Ok(())
}

fn attention<T: Float>(device: &Device, depth: usize) -> Outcome {
    let tensor = || Tensor::<T, 4>::scratch(device, [1, 16, 256, depth]);
    let (x, log_sums) = (&tensor()?, &Tensor::scratch(device, [1, 16, 256])?);
    let options = Attention { causal: true, ..Attention::default() };
    tile_ops::attention(x, x, x, &mut tensor()?, options)?;
    let attended = Attended { q: x, k: x, v: x, out: x, log_sums };
    tile_ops::attention_backward(
        attended,
        x,
        &mut tensor()?,
        &mut tensor()?,
        &mut tensor()?,
        options,
    )?;
    let (token, lengths) =
        (|| Tensor::scratch(device, [1, 256, depth]), Tensor::scratch(device, [1])?);
    tile_ops::decode_attention(&token()?, x, x, &lengths, &mut token()?, Decoding::default())
}

#[test]
fn those_of_products() -> Outcome {
    compile_on_each_gpu(|device| {
        products::<f16, f16>(device)?;
        products::<f16, i8>(device)?;
        products::<e4m3, e4m3>(device)?;
        products::<f64, f64>(device)
    })
}

#[test]
fn those_of_attention() -> Outcome {
    compile_on_each_gpu(|device| {
        attention::<f16>(device, 128)?;
        attention::<f16>(device, 256)?;
        attention::<f64>(device, 256)
    })
}
