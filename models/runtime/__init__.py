"""Devices, model files, and running a network over an image of any size."""
