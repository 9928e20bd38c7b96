//! Sorts the paths of a trace: which of them count, and under what name a record has them.

use std::path::{Component, Path, PathBuf};

/// Folders in which tools keep what they can make again, or what ci-run hashes in another way.
const IGNORED_FOLDERS: [&str; 5] = [
    "__pycache__",
    ".pytest_cache",
    ".hypothesis",
    ".mypy_cache",
    ".ruff_cache",
];
/// These describe the machine's identity, its network and its sessions, and differ between like ones.
const IGNORED_SYSTEM_PATHS: [&str; 12] = [
    "/etc/group",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/machine-id",
    "/etc/mtab",
    "/etc/passwd",
    "/etc/resolv.conf",
    "/run",
    "/var/lib/sss",
    "/var/log",
    "/var/run",
];
/// The GPU driver counts as hardware, so that a machine without one can decide for those with one.
const DRIVER_LIBRARIES: [&str; 3] = ["libcuda.so", "libnvidia-", "libcudadebugger.so"];

/// Where the project is, and where the run keeps its own files.
pub struct Places {
    /// The top of the repository, or without one the project's root. It holds no symbolic link.
    pub repository: PathBuf,
    /// The run's temporary folder and its results, and the store.
    pub own_folders: Vec<PathBuf>,
}

impl Places {
    /// The absolute path without `.` and `..`.
    pub fn normalise(path: &str) -> PathBuf {
        let mut normal = PathBuf::new();
        for component in Path::new(path).components() {
            if component != Component::ParentDir {
                normal.push(component);
                continue;
            }
            // The parent of a link is that of its target.
            if normal.is_symlink() {
                normal = normal.canonicalize().unwrap_or(normal);
            }
            normal.pop();
        }
        normal
    }

    /// Whether a change at this path can say nothing about a test.
    pub fn is_ignored(&self, path: &Path) -> bool {
        let name = file_name(path);
        let is_own =
            |folder: &PathBuf| path.starts_with(folder) && !self.repository.starts_with(folder);
        let is_of_system =
            |system: &&str| path.starts_with(system) && !path.starts_with(&self.repository);
        self.own_folders.iter().any(is_own)
            || path
                .iter()
                .any(|part| is_tool_folder(&part.to_string_lossy()))
            || IGNORED_SYSTEM_PATHS.iter().any(is_of_system)
            || DRIVER_LIBRARIES.iter().any(|start| name.starts_with(start))
            || describes_installation(path)
    }

    pub fn is_of_project(&self, path: &Path) -> bool {
        path.starts_with(&self.repository) && !is_installed(path)
    }

    /// Whether a process loads the file once, and then has it for all its tests.
    pub fn is_library(&self, path: &Path) -> bool {
        let is_code = is_python(path) || is_native_library(path);
        is_installed(path) || (is_code && !path.starts_with(&self.repository))
    }

    /// The path as a record has it, which is the same in every checkout.
    pub fn recorded_name(&self, path: &Path) -> String {
        match path.strip_prefix(&self.repository) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
            inside => inside.unwrap_or(path).to_string_lossy().into_owned(),
        }
    }
}

pub fn is_tool_folder(name: &str) -> bool {
    IGNORED_FOLDERS.contains(&name) || name == ".ci-run"
}

pub fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py")
}

pub fn is_native_library(path: &Path) -> bool {
    let name = file_name(path);
    name.ends_with(".so") || name.contains(".so.")
}

/// Whether the path belongs to a Python or to its packages.
pub fn is_installed(path: &Path) -> bool {
    let text = path.to_string_lossy();
    [
        "/site-packages",
        "/dist-packages",
        "/lib/python3",
        "/lib64/python3",
    ]
    .iter()
    .any(|part| text.contains(part))
}

/// These files hold the path of the environment. The hash of the installed packages covers them.
fn describes_installation(path: &Path) -> bool {
    let name = file_name(path);
    let is_metadata = path.to_string_lossy().contains("-info")
        || name.ends_with(".pth")
        || name.starts_with("__editable__");
    name == "pyvenv.cfg" || (is_metadata && is_installed(path))
}

pub fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}
