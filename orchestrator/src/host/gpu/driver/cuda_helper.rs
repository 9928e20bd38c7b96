//! The child process that calls CUDA on behalf of `cuda.rs`.

use std::error::Error;
use std::ffi::CStr;
use std::io;

use cuda_driver::{Context, Device};

use super::cuda::{LIST, ProbeResult};
use super::inventory::Inventory;
use crate::host::gpu::devices::usage::Usage;

/// The number of 32-bit words that the test kernel works on.
const WORD_COUNT: u32 = 1 << 16;
/// The test kernel computes `words[i] = words[i] * 3 + i`. It is written in PTX, which the driver
/// compiles for whichever device it has.
const KERNEL: &CStr = c"
.version 6.0
.target sm_50
.address_size 64
.visible .entry mix(.param .u64 words)
{
    .reg .b32 %r<6>;
    .reg .b64 %rd<3>;
    ld.param.u64 %rd0, [words];
    cvta.to.global.u64 %rd0, %rd0;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %ntid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.u32 %r3, %r0, %r1, %r2;
    mul.wide.u32 %rd1, %r3, 4;
    add.u64 %rd2, %rd0, %rd1;
    ld.global.u32 %r4, [%rd2];
    mad.lo.u32 %r5, %r4, 3, %r3;
    st.global.u32 [%rd2], %r5;
    ret;
}
";

/// Answers the query that the arguments name, on stdout.
pub fn main(args: &[String]) -> io::Result<()> {
    let output = if args == [LIST] {
        list_uuids()
    } else {
        probe()
    };
    let output = output.map_err(|cause| io::Error::other(cause.to_string()))?;
    println!("{output}");
    Ok(())
}

/// The first device that CUDA sees.
pub fn first_device() -> Result<Device, Box<dyn Error>> {
    let devices = cuda_driver::devices()?;
    Ok(*devices.first().ok_or("CUDA sees no device")?)
}

/// Runs the test kernel and checks its result. Returns the context that it ran in.
pub fn run_test_kernel(device: Device) -> Result<Context, Box<dyn Error>> {
    let context = Context::of(device)?;
    let kernel = context.kernel(KERNEL, c"mix")?;
    let input: Vec<u32> = (0..WORD_COUNT)
        .map(|index| index.wrapping_mul(0x9e37_79b9))
        .collect();
    let buffer = context.upload(&input)?;
    // SAFETY: the kernel takes one pointer, and the launch has exactly one thread for each word.
    unsafe { kernel.launch(WORD_COUNT, &[&buffer], &[]) }?;

    let expected = input
        .iter()
        .zip(0..)
        .map(|(word, index)| word.wrapping_mul(3).wrapping_add(index));
    if !expected.eq(buffer.download()?) {
        return Err("a kernel gave a wrong result".into());
    }
    Ok(context)
}

fn list_uuids() -> Result<String, Box<dyn Error>> {
    let mut uuids = Vec::new();
    for device in cuda_driver::devices()? {
        uuids.push(uuid_of(device)?);
    }
    Ok(uuids.join(","))
}

/// Runs the test kernel, and finds out whether the driver lists this process on the device.
fn probe() -> Result<String, Box<dyn Error>> {
    let inventory = Inventory::discover(None).ok();
    let usage_before = inventory.as_ref().and_then(usage_of_first_device);
    let device = first_device()?;
    run_test_kernel(device)?;
    let usage_after = inventory.as_ref().and_then(usage_of_first_device);

    let driver_lists_programs = match (usage_before, usage_after) {
        (Some(before), Some(after)) => after.lists_new_context(&before),
        _ => false,
    };
    let result = ProbeResult {
        uuid: uuid_of(device)?,
        driver_lists_programs,
    };
    Ok(serde_json::to_string(&result)?)
}

fn usage_of_first_device(inventory: &Inventory) -> Option<Usage> {
    let device = inventory.devices().first()?;
    inventory.usage(device).ok()
}

/// The device's UUID, formatted as NVML formats it.
fn uuid_of(device: Device) -> Result<String, Box<dyn Error>> {
    let hex = hex::encode(device.uuid()?);
    Ok(format!(
        "GPU-{}-{}-{}-{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..]
    ))
}
