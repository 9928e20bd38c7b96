"""Helpers that do not import pytest, so they work even where it is missing."""
