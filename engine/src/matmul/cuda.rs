//! Matrix products on a CUDA device, where the weights stay.
//!
//! The kernel is embedded as PTX, so a driver is enough and no toolkit is needed.

use std::collections::HashMap;
use std::ffi::CString;

use cuda_driver::{Buffer, Context, Device, Kernel};

use super::{Matmul, Matrix, Placement};
use crate::Result;

/// Returns at least one device, or an error that says why there is none.
pub(super) fn devices() -> Result<Vec<Device>> {
    let devices =
        cuda_driver::devices().map_err(|error| format!("CUDA has no usable device ({error})"))?;
    if devices.is_empty() {
        return Err("CUDA sees no device".into());
    }
    Ok(devices)
}

pub(super) struct Cuda {
    name: String,
    context: Context,
    kernel: Kernel,
    matrices: HashMap<usize, DeviceMatrix>,
}

struct DeviceMatrix {
    rows: u32,
    columns: u32,
    values: Buffer<f32>,
}

impl Cuda {
    pub(super) fn open(devices: &[Device], ordinal: usize) -> Result<Self> {
        let device = devices[ordinal];
        let context = Context::of(device)?;
        let ptx = CString::new(include_str!("matmul.ptx"))?;
        let kernel = context.kernel(&ptx, c"matmul")?;
        let name = format!("cuda:{ordinal} ({})", device.name()?);
        Ok(Self {
            name,
            context,
            kernel,
            matrices: HashMap::new(),
        })
    }
}

impl Matmul for Cuda {
    fn load(&mut self, id: usize, matrix: Matrix) -> Result<()> {
        let uploaded = DeviceMatrix {
            rows: matrix.rows().try_into()?,
            columns: matrix.columns.try_into()?,
            values: self.context.upload(&matrix.values)?,
        };
        self.matrices.insert(id, uploaded);
        Ok(())
    }

    fn multiply(&mut self, id: usize, input: &[f32]) -> Result<Vec<f32>> {
        let matrix = &self.matrices[&id];
        let input_rows = u32::try_from(input.len())? / matrix.rows;
        let output_count = input_rows * matrix.columns;
        if output_count == 0 {
            // CUDA refuses to launch a kernel with no threads.
            return Ok(Vec::new());
        }
        let input = self.context.upload(input)?;
        let output = self.context.allocate(output_count as usize)?;
        let buffers = [&output, &input, &matrix.values];
        let numbers = [output_count, matrix.rows, matrix.columns];
        // SAFETY: the arguments match the kernel's parameters, and `output_count` keeps it inside
        // all three buffers.
        unsafe { self.kernel.launch(output_count, &buffers, &numbers) }?;
        Ok(output.download()?)
    }

    fn placement(&self) -> Vec<Placement> {
        vec![Placement::in_this_process(&self.name)]
    }
}
