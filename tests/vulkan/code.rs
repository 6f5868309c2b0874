//! How modules reach the device and the disk, and how their arguments reach them.

use std::fs;
use std::path::{Path, PathBuf};

use tile_kernel::Graph;
use tile_kernel::prelude::*;

use crate::{Outcome, counting, is_child, launch_step, on_vulkan, run_child, step};

fn add_to_zeros(device: &Device, len: u32) -> Outcome {
    let x = Tensor::from_slice(device, &counting(len), [len as usize])?;
    let mut y = Tensor::zeros(device, x.shape())?;
    launch_step(&x, &mut y)?;
    assert!(y.to_vec()? == counting(len));
    Ok(())
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files =
        Vec::from_iter(paths.flat_map(|it| if it.is_dir() { files_in(&it) } else { vec![it] }));
    files.sort();
    files
}

#[test]
fn a_grid_longer_than_a_dispatch_axis() -> Outcome {
    on_vulkan(|device| add_to_zeros(device, 65_537 * 64))
}

#[test]
fn a_dump_has_the_module_and_an_export_describes_it() -> Outcome {
    on_vulkan(|device| {
        if is_child() {
            return add_to_zeros(device, 64);
        }
        let folder = tempfile::tempdir().unwrap();
        run_child(&[("TILE_DUMP", folder.path())])?;
        let [module, _] = &files_in(folder.path())[..] else { panic!("a module and its IR") };
        assert_eq!(module.extension().unwrap(), "spv");

        let (x, mut y) = (Tensor::zeros(device, [64])?, Tensor::zeros(device, [64])?);
        let compiled = warm_up!(step(&x, &mut y), grid = [1])?.unwrap();
        compiled.export(folder.path().join("step"))?;
        let read = |name| fs::read(folder.path().join(name)).unwrap();
        assert_eq!(read("step.spv"), fs::read(module).unwrap());
        assert_eq!(read("step.spv"), bytemuck::cast_slice::<_, u8>(compiled.spirv().unwrap()));
        let lanes =
            format!("\"subgroup_size\": {}", device.vulkan_profile().unwrap().subgroup_size);
        assert!(String::from_utf8(read("step.json")).unwrap().contains(&lanes));
        assert!(compiled.text().contains("OpEntryPoint GLCompute"));
        Ok(())
    })
}

#[test]
fn a_second_process_finds_the_module_and_its_pipeline_on_disk() -> Outcome {
    on_vulkan(|device| {
        if is_child() {
            return add_to_zeros(device, 64);
        }
        let folder = tempfile::tempdir().unwrap();
        let run = || {
            run_child(&[("TILE_CACHE_DIR", folder.path())]).unwrap();
            let stamp = |path: PathBuf| (path.metadata().unwrap().modified().unwrap(), path);
            Vec::from_iter(files_in(folder.path()).into_iter().map(stamp))
        };
        let first = run();
        assert_eq!((first.len(), &first), (2, &run()));
        first.iter().for_each(|(_, path)| fs::write(path, "damaged").unwrap());
        assert!(run().iter().all(|(_, path)| fs::read(path).unwrap() != b"damaged"));
        Ok(())
    })
}

type Cube = Tensor<u32, 8>;

#[tile_kernel]
fn add_five(
    a: &Tensor<u32, 8>,
    b: &Tensor<u32, 8>,
    c: &Tensor<u32, 8>,
    d: &Tensor<u32, 8>,
    e: &Tensor<u32, 8>,
    sum: &mut Tensor<u32, 8>,
    more: u32,
) {
    let (at, shape) = ([0; 8], [2; 8]);
    let first = a.load(at, shape) + b.load(at, shape) + c.load(at, shape);
    sum.store(at, first + d.load(at, shape) + e.load(at, shape) + more);
}

#[test]
fn arguments_too_many_for_push_constants() -> Outcome {
    on_vulkan(|device| {
        let x = Tensor::from_slice(device, &counting(256), [2; 8])?;
        let sums = [Cube::zeros(device, [2; 8])?, Cube::zeros(device, [2; 8])?];
        let both = |(x, sums): &mut (Cube, [Cube; 2])| {
            // A reversed view has 64-bit strides.
            let (x, r) = (&*x, &x.flip(0)?);
            (sums.iter_mut().zip(1..))
                .try_for_each(|(sum, more)| launch!(add_five(r, r, r, r, x, sum, more), grid = [1]))
        };
        let check = |sums: &mut [Cube; 2]| {
            sums.iter_mut().zip(1..).try_for_each(|(sum, more)| {
                assert_eq!(
                    sum.to_vec()?,
                    Vec::from_iter((0..256).map(|x| 4 * (x ^ 128) + x + more))
                );
                sum.copy_from_slice(&[0; 256])
            })
        };
        let mut buffers = (x, sums);
        both(&mut buffers)?;
        check(&mut buffers.1)?;
        let mut graph = Graph::record(device, buffers, both)?;
        graph.replay()?;
        let (x, mut sums) = graph.into_buffers();
        let r = x.flip(0)?;
        let compiled =
            warm_up!(add_five(&r, &r, &r, &r, &x, &mut sums[0], 0), grid = [1])?.unwrap();
        let is_spilled = compiled.description().contains("\"parameters_in_buffer\": true");
        assert!(is_spilled || device.vulkan_profile().unwrap().push_constant_bytes > 256);
        check(&mut sums)
    })
}
