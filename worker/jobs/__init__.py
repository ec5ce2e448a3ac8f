"""Claims a job, runs it within its time limit, and decides what a fault costs."""
