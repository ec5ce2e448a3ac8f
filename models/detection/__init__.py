"""Finds which noise an image has."""
