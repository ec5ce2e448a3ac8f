"""Samples of any type and range as the images that engines take, and back."""
