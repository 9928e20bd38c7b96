"""The parts of a pytest session that workers and the controller both use."""
