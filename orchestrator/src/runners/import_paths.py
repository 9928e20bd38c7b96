"""Prints the folders from which this Python imports, and the files of the top-level modules that the arguments name."""

from __future__ import annotations

import os
import sys

# `python -c` puts the working directory first, where a module of the project could shadow the next import.
working_directory = sys.path.pop(0) if sys.path[0] == "" else None

import importlib.util  # noqa: E402

if working_directory is not None:
    sys.path.insert(0, working_directory)

for entry in sys.path:
    print(os.path.realpath(entry))
for name in sys.argv[1:]:
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    if spec and spec.has_location and spec.origin:
        print(os.path.realpath(spec.origin))
