"""Recording must not change what a test does."""


def test_tests_pass_as_they_do_unrecorded(project_on_each_python):
    project_on_each_python.write(
        "tests/test_a.py",
        """
        import os, platform, signal, subprocess, sys, threading, warnings
        from unittest import mock
        import pytest

        @pytest.fixture
        def alarms():
            yield lambda handler, *times: (signal.signal(signal.SIGALRM, handler), signal.setitimer(0, *times))
            signal.setitimer(0, 0)

        @pytest.mark.skipif(platform.machine() != "x86_64", reason="only there are paused calls restarted")
        def test_signals_do_not_fail_file_calls(alarms):
            alarms(lambda *_: None, 0.0005, 0.0005)
            for _ in range(5000):
                os.stat(__file__)

        def test_a_signal_still_ends_a_wait(alarms):
            reader, _writer = os.pipe()
            for wait in (lambda: os.read(reader, 1), threading.Event().wait):
                with pytest.raises(ZeroDivisionError):
                    alarms(lambda *_: 1 / 0, 0.05)
                    wait()

        def child(code):
            subprocess.run([sys.executable, "-c", code], check=True)

        def test_import_in_a_deleted_folder():
            child("import os, tempfile; d = tempfile.mkdtemp(); os.chdir(d); os.rmdir(d); import json")

        def test_a_child_has_no_further_modules():
            child("import sys; assert 'ctypes' not in sys.modules; import ctypes; ctypes.CDLL(None).getpid()")

        def test_deep_recursion_on_a_small_stack():
            child(
                "import threading; threading.stack_size(1 << 17); f = lambda n: n and f(n - 1);"
                "threading.Thread(target=f, args=[900]).start()"
            )

        def test_a_warning_of_an_import_names_the_importer():
            with pytest.warns(UserWarning) as caught:
                import warns
            assert caught[0].filename == __file__

        def test_mocks_do_not_reach_the_recorder():
            with mock.patch("os.lstat", side_effect=RuntimeError), mock.patch("os.fsdecode", side_effect=RuntimeError):
                exec(compile("import os; os.getenv('HOME')", "/nowhere/made.py", "exec"))
        """,
    )
    project_on_each_python.write("tests/warns.py", "import warnings\nwarnings.warn('old', stacklevel=2)")

    assert len(project_on_each_python.run("--affected").outcomes) == 7
