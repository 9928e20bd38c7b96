//! Compiles the recorder's C files into shared libraries, which the binary embeds.

use std::path::PathBuf;
use std::process::Command;

const LIBRARIES: [&str; 2] = ["frame_hook", "signal_restart"];

fn main() {
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let compiler = cc::Build::new().get_compiler();
    for name in LIBRARIES {
        let source = format!("src/runners/recorder/{name}.c");
        println!("cargo::rerun-if-changed={source}");
        // Without a C library of its own, the result loads into a Python that was built with any.
        let status = Command::new(compiler.path())
            .args([
                "-O2",
                "-shared",
                "-fPIC",
                "-nostdlib",
                "-fno-stack-protector",
            ])
            .args([&source, "-o"])
            .arg(folder.join(format!("{name}.so")))
            .status()
            .expect("a C compiler, which SQLite needs too");
        assert!(status.success(), "cannot compile {source}");
    }
}
