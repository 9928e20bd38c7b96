from contextlib import contextmanager
@contextmanager
def measured_apart(early, folder):
    yield
