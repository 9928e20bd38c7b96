//! Weights stay on the device. The kernel is PTX, so a driver is enough and no toolkit is needed.

use std::collections::HashMap;
use std::ffi::CString;

use cuda_driver::{Buffer, Context, Device, Kernel};

use super::{Matmul, Matrix, Placement};
use crate::Result;

/// One or more, or why there is none.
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
        let context = Context::of(devices[ordinal])?;
        let kernel = context.kernel(&CString::new(include_str!("matmul.ptx"))?, c"matmul")?;
        let name = format!("cuda:{ordinal} ({})", devices[ordinal].name()?);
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
        let rows = matrix.rows().try_into()?;
        let columns = matrix.columns.try_into()?;
        self.matrices.insert(
            id,
            DeviceMatrix {
                rows,
                columns,
                values: self.context.upload(&matrix.values)?,
            },
        );
        Ok(())
    }

    fn multiply(&mut self, id: usize, input: &[f32]) -> Result<Vec<f32>> {
        let DeviceMatrix {
            rows,
            columns,
            values,
        } = &self.matrices[&id];
        let count = u32::try_from(input.len())? / rows * columns;
        if count == 0 {
            // CUDA refuses an empty grid.
            return Ok(Vec::new());
        }
        let input = self.context.upload(input)?;
        let output = self.context.allocate(count as usize)?;
        // SAFETY: the arguments match the kernel's parameters, and `count` keeps it inside all three buffers.
        unsafe {
            self.kernel
                .launch(count, &[&output, &input, values], &[count, *rows, *columns])
        }?;
        Ok(output.download()?)
    }

    fn placement(&self) -> Vec<Placement> {
        Placement::here(&self.name)
    }
}
