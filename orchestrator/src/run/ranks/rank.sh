#!/bin/sh
"exec" "${CI_RUN_RANK_BINARY:?the wrapper must pass the environment on}" "__rank"

# A wrapper is given this file as its command. torchrun runs its command with Python, and other launchers execute it,
# so the file is valid in both languages. The shell never gets past the line above, which to Python is only a string.
import os

os.execv(os.environ["CI_RUN_RANK_BINARY"], ["ci-run", "__rank"])
