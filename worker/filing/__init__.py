"""Puts results, originals and the files that belong to them into place."""
