//! Compiles the recorder's hook for older Pythons into a shared library, which the binary embeds.

use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "src/runners/recorder/frame_hook.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let compiler = cc::Build::new().get_compiler();
    // Without a C library of its own, the hook loads into a Python that was built with any.
    let status = Command::new(compiler.path())
        .args([
            "-O2",
            "-shared",
            "-fPIC",
            "-nostdlib",
            "-fno-stack-protector",
        ])
        .args([SOURCE, "-o"])
        .arg(folder.join("frame_hook.so"))
        .status()
        .expect("a C compiler, which SQLite needs too");
    assert!(status.success(), "cannot compile {SOURCE}");
}
