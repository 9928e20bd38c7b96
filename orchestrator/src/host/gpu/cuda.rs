//! Questions that only CUDA can answer. They are asked in a child, since a sick driver hangs or crashes its caller.

use std::error::Error;
use std::ffi::CStr;
use std::io::{self, Read, Seek};
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use cuda_driver::{Context, Device};

use super::{Cancel, Inventory};
use crate::host::clock::Stopwatch;
use crate::host::locks::folder::Hold;
use crate::host::process::tree::{Exit, Spec, Tree};

pub const MODE: &str = "__cuda";
/// Follows the UUID in the answer of a probe.
const LISTED: &str = " listed";
const WORDS: u32 = 1 << 16;
/// `words[i] = words[i] * 3 + i`. The driver compiles it for whatever device it has.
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

/// The UUIDs of the devices that `env` shows, as a mask.
pub fn visible_uuids(env: Vec<(String, String)>, limit: Duration) -> Result<String, String> {
    ask("list", env, Vec::new(), limit, &Cancel::default())
}

/// A command that computes on its first device, takes so many bytes there, prints its pid, and then only waits.
pub fn hold_command(bytes: u64) -> [String; 4] {
    [
        crate::host::binary::FOR_CHILDREN.into(),
        MODE.into(),
        "hold".into(),
        bytes.to_string(),
    ]
}

pub struct Probed {
    pub uuid: String,
    /// The driver listed the probe's process with its memory, as it may not in a container or under MPS.
    pub is_listed: bool,
}

/// Computes on the first device that `env` shows.
pub fn probe(
    env: Vec<(String, String)>,
    hold: Hold,
    limit: Duration,
    cancel: &Cancel,
) -> Result<Probed, String> {
    let answer = ask("probe", env, vec![hold], limit, cancel)?;
    let uuid = answer.strip_suffix(LISTED);
    Ok(Probed {
        is_listed: uuid.is_some(),
        uuid: uuid.unwrap_or(&answer).to_owned(),
    })
}

fn ask(
    question: &str,
    env: Vec<(String, String)>,
    holds: Vec<Hold>,
    limit: Duration,
    cancel: &Cancel,
) -> Result<String, String> {
    let scratch = || {
        tempfile::tempfile()
            .and_then(|file| Ok((file.try_clone()?, file)))
            .map_err(|it| it.to_string())
    };
    let ((stdout, answer), (stderr, complaint)) = (scratch()?, scratch()?);
    let env = env
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let (stdout, stderr, grace) = (stdout.into(), stderr.into(), Duration::ZERO);
    let spec = Spec {
        env,
        holds,
        stdout,
        stderr,
        grace,
        ..Spec::new([crate::host::binary::FOR_CHILDREN, MODE, question], "/")
    };
    let ((sender, gone), began) = (mpsc::channel(), Stopwatch::start());
    let _tree = Tree::spawn(spec, move |ended| _ = sender.send(ended.exit))
        .map_err(|cause| cause.to_string())?;
    loop {
        return match gone.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) if began.elapsed() < limit && !cancel.is_cancelled() => {
                continue;
            }
            Err(_) => Err(format!(
                "no answer in {}",
                humantime::format_duration(limit)
            )),
            Ok(Exit::Code(0)) => Ok(text(answer)),
            Ok(Exit::Code(1)) => Err(text(complaint)),
            Ok(exit) => Err(format!("it {exit}. {}", text(complaint))
                .trim_end()
                .to_owned()),
        };
    }
}

fn text(mut file: std::fs::File) -> String {
    let mut bytes = Vec::new();
    let _ = file
        .rewind()
        .and_then(|()| file.take(16 << 10).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

pub fn main(args: &[String]) -> io::Result<()> {
    let answer = match args {
        [question] if question == "list" => list(),
        [question, bytes] if question == "hold" => hold(bytes),
        _ => compute_and_look(),
    };
    println!(
        "{}",
        answer.map_err(|cause| io::Error::other(cause.to_string()))?
    );
    Ok(())
}

fn list() -> Result<String, Box<dyn Error>> {
    Ok(cuda_driver::devices()?
        .into_iter()
        .map(uuid)
        .collect::<Result<Vec<_>, _>>()?
        .join(","))
}

fn uuid(device: Device) -> Result<String, Box<dyn Error>> {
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

fn compute() -> Result<(Device, Context), Box<dyn Error>> {
    let device = *cuda_driver::devices()?
        .first()
        .ok_or("CUDA sees no device")?;
    let context = Context::of(device)?;
    let kernel = context.kernel(KERNEL, c"mix")?;
    let before: Vec<u32> = (0..WORDS).map(|i| i.wrapping_mul(0x9e37_79b9)).collect();
    let words = context.upload(&before)?;
    // SAFETY: the kernel takes one pointer, and the launch has exactly one thread for each word.
    unsafe { kernel.launch(WORDS, &[&words], &[]) }?;
    let expected = before
        .iter()
        .zip(0..)
        .map(|(word, i)| word.wrapping_mul(3).wrapping_add(i));
    if !expected.eq(words.download()?) {
        return Err("a kernel gave a wrong result".into());
    }
    Ok((device, context))
}

fn compute_and_look() -> Result<String, Box<dyn Error>> {
    let inventory = Inventory::probe(None).ok();
    let usage = || {
        inventory
            .as_ref()
            .and_then(|inventory| inventory.usage(inventory.devices().first()?).ok())
    };
    let before = usage();
    let (device, _) = compute()?;
    let is_listed = usage()
        .zip(before)
        .is_some_and(|(now, before)| now.accounts_for_new_context(&before));
    Ok(uuid(device)? + if is_listed { LISTED } else { "" })
}

fn hold(bytes: &str) -> Result<String, Box<dyn Error>> {
    let (_, context) = compute()?;
    let _memory = context.allocate::<u8>(bytes.parse()?)?;
    context.synchronize()?;
    println!("{}", std::process::id());
    loop {
        std::thread::park();
    }
}
