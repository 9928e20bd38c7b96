//! The platforms that a suite's test binaries are built on and for.

use nextest_metadata::{BuildPlatform, TestListSummary};
use target_spec::Platform;

/// The two platforms of a build, which differ when Cargo cross-compiles.
pub struct Platforms {
    /// The platform that the compiler runs on.
    pub host: Platform,
    /// The platform that the code is built for.
    pub target: Platform,
}

impl Platforms {
    pub fn of(summary: &TestListSummary) -> Result<Self, String> {
        let Some(platforms) = &summary.rust_build_meta.platforms else {
            return Err("cargo-nextest is too old: update it".into());
        };
        let host = &platforms.host.platform;
        let target = match platforms.targets.first() {
            Some(target) => &target.platform,
            None => host,
        };
        let unknown_platform =
            |cause| format!("cannot tell which platform the tests are built for: {cause}");
        Ok(Self {
            host: host.to_platform().map_err(unknown_platform)?,
            target: target.to_platform().map_err(unknown_platform)?,
        })
    }

    /// The platform of one binary. The tests of procedural macros are built for the host.
    pub fn get(&self, built_for: BuildPlatform) -> &Platform {
        match built_for {
            BuildPlatform::Host => &self.host,
            BuildPlatform::Target => &self.target,
        }
    }
}
