#!/usr/bin/env python3
"""Measures what ci-run promises: no survivors of killed runs, no tests lost with killed jobs, free ports, busy GPUs.

Needs pytest and a C compiler. All of it stays on loopback and in one temporary folder. Exits 1 if a target is missed.
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from stress_checks import kills, packing, ports, shared_kills

CHECKS = {"kills": kills.check, "shared": shared_kills.check, "ports": ports.check, "packing": packing.check}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", nargs="?", choices=CHECKS, help="default: all")
    chosen = parser.parse_args().check
    names = [chosen] if chosen else list(CHECKS)

    # Under nohup or a shell's `&` these two signals are ignored, and the runs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)

    exit_code = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            target_is_met = CHECKS[name](Path(folder).resolve())
            if not target_is_met:
                exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
