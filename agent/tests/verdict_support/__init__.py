"""Helpers for the tests that hold every layer to the reference matcher."""
