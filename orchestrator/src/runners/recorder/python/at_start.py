"""Python imports this as `sitecustomize`. It starts the recorder, and then loads the module that it shadows."""

import os
import sys

# An older Python goes unwatched, so each file that it reads counts as a whole.
if sys.hexversion >= 0x03090000:
    import ci_run_recorder

    ci_run_recorder.start()

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_recorder_module = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _recorder_module)
