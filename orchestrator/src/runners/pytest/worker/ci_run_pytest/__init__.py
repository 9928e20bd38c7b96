"""Turns the project's pytest (7 to 9, on Python 3.8 or later) into a worker or a controller of ci-run.

Both follow pytest-xdist's contract, which plugins already know. Each worker collects everything and runs its share.
The controller runs no test. It receives every report, and does the work that must happen only once per session.
ci-run's `protocol.rs` defines the messages that both exchange with ci-run.

Our plugins are passed to `pytest.main` as objects, so a pytest that a test starts never loads them.

Each package imports only from those above it, and the last two do not import each other:

    base        needs no pytest: the control socket, serialisation, the masking of secrets
    session     the parts of a pytest session that workers and the controller both use
    compat      support for particular third-party plugins
    worker      collects and runs tests
    controller  replays the workers' reports and ends the session
"""
