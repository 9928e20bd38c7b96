"""ci-run starts this folder as `python FOLDER ARGS`, in place of `python -m pytest ARGS`."""

import sys

from ci_run_pytest.main import main

sys.exit(main())
