//! Weights stay on the device. The kernel is PTX, so a driver is enough and no toolkit is needed.

use std::collections::HashMap;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg, sys};
use cudarc::nvrtc::Ptx;

use super::{Matmul, Matrix, Placement};
use crate::Result;

/// One or more, or why there is none.
pub(super) fn device_count() -> Result<usize> {
    // Any other cudarc call panics without the library.
    // SAFETY: this only loads the driver's library, whose initialisers have no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Err("the CUDA driver library is not installed".into());
    }
    match CudaContext::device_count().map_err(|error| format!("CUDA has no usable device ({:?})", error.0))? {
        0 => Err("CUDA sees no device".into()),
        count => Ok(count.try_into()?),
    }
}

pub(super) struct Cuda {
    name: String,
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    matrices: HashMap<usize, DeviceMatrix>,
}

struct DeviceMatrix {
    rows: u32,
    columns: u32,
    values: CudaSlice<f32>,
}

impl Cuda {
    pub(super) fn open(ordinal: usize) -> Result<Self> {
        let context = CudaContext::new(ordinal)?;
        let kernel = context.load_module(Ptx::from_src(include_str!("matmul.ptx")))?.load_function("matmul")?;
        let name = format!("cuda:{ordinal} ({})", context.name()?);
        Ok(Self { name, stream: context.default_stream(), kernel, matrices: HashMap::new() })
    }
}

impl Matmul for Cuda {
    fn load(&mut self, id: usize, matrix: Matrix) -> Result<()> {
        let (rows, columns) = (matrix.rows().try_into()?, matrix.columns.try_into()?);
        self.matrices.insert(id, DeviceMatrix { rows, columns, values: self.stream.clone_htod(&matrix.values)? });
        Ok(self.stream.synchronize()?)
    }

    fn multiply(&mut self, id: usize, input: &[f32]) -> Result<Vec<f32>> {
        let DeviceMatrix { rows, columns, values } = &self.matrices[&id];
        let count = u32::try_from(input.len())? / rows * columns;
        if count == 0 {
            // CUDA refuses an empty grid.
            return Ok(Vec::new());
        }
        let input = self.stream.clone_htod(input)?;
        let mut output = self.stream.alloc_zeros::<f32>(count as usize)?;
        let mut launch = self.stream.launch_builder(&self.kernel);
        launch.arg(&mut output).arg(&input).arg(values).arg(&count).arg(rows).arg(columns);
        // SAFETY: the arguments match the kernel's parameters, and `count` keeps it inside all three buffers.
        unsafe { launch.launch(LaunchConfig::for_num_elems(count)) }?;
        let output = self.stream.clone_dtoh(&output)?;
        self.stream.synchronize()?;
        Ok(output)
    }

    fn placement(&self) -> Vec<Placement> {
        Placement::here(&self.name)
    }
}
