"""What an operator does to finished or waiting jobs: reprocess, retry, cancel, verify."""
