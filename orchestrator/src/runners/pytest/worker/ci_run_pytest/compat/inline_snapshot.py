"""inline-snapshot: keeps a worker that ran only a share of the tests from trimming the snapshots."""

from __future__ import annotations

import sys


def disable_trim() -> None:
    """The plugin's `trim` would remove the values that only other workers' tests use."""
    for name, module in list(sys.modules.items()):
        if name.startswith("inline_snapshot.") and name.endswith("._global_state"):
            state = module.state()
            if "trim" in state.flags:
                print("ci-run: inline-snapshot does not trim, since this process ran only a share of the tests")
                state.flags = set(state.flags) - {"trim"}
                state.update_flags.trim = False
