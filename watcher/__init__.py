"""Turns the files that arrive in the inboxes into jobs."""
