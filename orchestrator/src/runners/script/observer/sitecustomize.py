"""Python imports this at its start. It starts the observer, then makes way for the installation's own module."""

import importlib
import os
import sys

import ci_run_script

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)
    ci_run_script.observe()
