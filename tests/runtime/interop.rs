//! Other libraries' arrays and files. cudarc needs a driver, so the stand-in's tests cover it.

#[cfg(feature = "ndarray")]
mod arrays {
    use tile_kernel::interop::ndarray::{Array, Array1, s};
    use tile_kernel::{Device, Error, Graph, Tensor, View, ViewMut};

    use crate::{Outcome, assert_error, axpy, gpu};

    #[test]
    fn tensors_print_as_arrays_do() -> Outcome {
        for shape in
            [[2, 3, 4], [1, 1, 1], [0, 2, 2], [7, 12, 12], [6, 11, 11], [1, 499, 1], [2, 300, 1]]
        {
            let array = Array::from_shape_fn(shape, |(i, j, k)| (i * 10_000 + j * 100 + k) as f32);
            let tensor = Tensor::from_array(&gpu(), &array)?;
            assert_eq!(format!("{tensor} {tensor:#8.1}"), format!("{array} {array:#8.1}"));
            assert_eq!(tensor.to_array()?, array);
        }
        let scalar = Array::from_elem([], 5);
        assert_eq!(Tensor::from_array(&gpu(), &scalar)?.to_string(), scalar.to_string());
        Ok(())
    }

    #[test]
    fn views_share_memory_both_ways() -> Outcome {
        let (x, mut y) = (Array1::from_iter(0..6), Array1::zeros(6));
        let input = View::try_from(x.slice(s![..;-2]))?;
        axpy(1, &input, &mut ViewMut::try_from(y.slice_mut(s![..;2]))?)?;
        assert_eq!(y.to_vec(), [5, 0, 3, 0, 1, 0]);
        assert_eq!(input.as_array()?, x.slice(s![..;-2]));
        assert!(input.slice([..0])?.as_array()?.is_empty());
        assert_error!(
            View::try_from(x.broadcast([2, 6]).unwrap()),
            Error::Convert { .. },
            "overlaps"
        );
        assert_error!(input.to_device(&gpu())?.as_array(), Error::Convert { .. }, "`to_array`");

        let mut z = Tensor::zeros(&Device::cpu(), [6])?;
        z.as_array_mut()?[1] = 7;
        assert_eq!(z.to_vec()?[1], 7);
        let borrows = Graph::record(&Device::cpu(), z, |z| {
            let view = View::try_from(x.view())?;
            axpy(1, &view, z)
        });
        assert_error!(borrows, Error::GraphBuffer { .. }, "reads");
        Ok(())
    }
}

#[cfg(feature = "safetensors")]
#[test]
fn safetensors_entries_are_checked_and_copied() -> crate::Outcome {
    use tile_kernel::interop::safetensors::{SafeTensors, serialize};
    use tile_kernel::{Error, Tensor, bf16};

    let (device, values) = (crate::gpu(), [1.0, 2.0, 3.0, 4.0].map(bf16::from_f32));
    let x = Tensor::from_slice(&device, &values, [2, 2])?;
    let flag = Tensor::from_slice(&device, &[true], [])?;
    let entries = [("x", x.flip(0)?.to_safetensor()?), ("flag", flag.to_safetensor()?)];
    let mut bytes = serialize(entries, None).unwrap();
    *bytes.last_mut().unwrap() = 2;
    let file = SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(
        Tensor::<bf16, 2>::from_safetensors(&device, &file, "x")?.flip(0)?.to_vec()?,
        values
    );
    macro_rules! refused {
        ($ty:ty, $name:literal, $words:literal) => {
            crate::assert_error!(
                <$ty>::from_safetensors(&device, &file, $name),
                Error::Convert { .. },
                $words
            );
        };
    }
    refused!(Tensor<f32, 2>, "x", "\"x\": its elements are BF16, not F32");
    refused!(Tensor<bf16, 1>, "x", "[2, 2] is not a shape of rank 1");
    refused!(Tensor<bf16, 2>, "y", "no such entry");
    refused!(Tensor<bool, 0>, "flag", "neither 0 nor 1");
    Ok(())
}

#[cfg(feature = "npy")]
#[test]
fn npy_files_are_read_in_either_order_or_refused() -> crate::Outcome {
    use tile_kernel::{Error, Tensor};

    use crate::assert_error;

    let (device, folder) = (crate::gpu(), tempfile::tempdir().unwrap());
    let path = folder.path().join("x.npy");
    let read = |descr: &str, fortran: &str, shape: &str| {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}}}\n");
        let length = (header.len() as u16).to_le_bytes();
        let elements = [0, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0];
        std::fs::write(
            &path,
            [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), &elements].concat(),
        )
        .unwrap();
        Tensor::<i16, 2>::read_npy(&device, &path)
    };
    assert_eq!(read("<i2", "False", "(2, 3)")?.to_vec()?, [0, 1, 2, 3, 4, 5]);
    assert_error!(read(">i2", "False", "(2, 3)"), Error::Convert { .. }, ">i2");
    assert_error!(read("<i2", "False", "(2, 1000000000000)"), Error::DataLength { .. }, "has 6");
    assert_error!(
        read("<i2", "False", "(4294967296, 4294967296)"),
        Error::TooLarge { .. },
        "large"
    );
    assert_error!(read("<i2", "Maybe", "(2, 3)"), Error::File { .. }, "x.npy");
    read("<i2", "True", "(2, 3)")?.write_npy(&path)?;
    assert_eq!(Tensor::<i16, 2>::read_npy(&device, &path)?.to_vec()?, [0, 2, 4, 1, 3, 5]);
    let brain = Tensor::<tile_kernel::bf16, 0>::zeros(&device, [])?;
    assert_error!(brain.write_npy(&path), Error::Convert { .. }, "no type for");
    Ok(())
}

#[cfg(feature = "dlpack")]
#[test]
fn dlpack_changes_owner_with_no_copy() -> crate::Outcome {
    use tile_kernel::interop::dlpark::DlpackFlags;
    use tile_kernel::{Device, Error, Tensor, View, raw};

    use crate::{assert_error, axpy, vector};

    let device = crate::chosen_device().filter(|it| !it.is_simulated()).unwrap_or(Device::cpu());
    let export = |flags| {
        let mut y = vector(&device, &[1, 2]).unwrap();
        axpy(10, &vector(&device, &[3, 4]).unwrap(), &mut y).unwrap();
        let mut dlpack = y.into_dlpack().unwrap();
        // SAFETY: the flags promise no more than is true.
        unsafe { *dlpack.flags_mut() = flags };
        dlpack
    };
    let (writable, read_only) = (DlpackFlags::empty(), DlpackFlags::READ_ONLY);
    // SAFETY: an export waits for its work, and keeps no other handle.
    unsafe {
        let dlpack = export(writable);
        let (address, y) = (dlpack.tensor().data as u64, Tensor::<i32, 1>::from_dlpack(dlpack)?);
        assert_eq!((raw::address(&y), y.device(), y.to_vec()?), (address, &device, vec![13, 24]));
        assert_eq!(View::<i32, 1>::from_dlpack(export(read_only))?.to_vec()?, [13, 24]);
        assert_error!(
            Tensor::<i32, 1>::from_dlpack(export(read_only)),
            Error::Convert { .. },
            "read-only"
        );
        assert_error!(
            Tensor::<u32, 1>::from_dlpack(export(writable)),
            Error::Convert { .. },
            "elements"
        );
        assert_error!(
            Tensor::<i32, 2>::from_dlpack(export(writable)),
            Error::Convert { .. },
            "rank 2"
        );
    }
    let simulated = vector(&Device::simulated(tile_kernel::Target::Sm80, 0)?, &[5])?;
    let Err((kept, Error::Convert { .. })) = simulated.into_dlpack() else {
        panic!("it was given")
    };
    assert_eq!(kept.to_vec()?, [5]);
    Ok(())
}
