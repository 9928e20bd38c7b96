"""The checks that ci/stress.py runs. Each prints its figures, and returns whether its target is met."""
