"""Errors, validation, files and small numerical functions."""
