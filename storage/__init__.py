"""Where files are kept, and operations on them that survive a crash."""
