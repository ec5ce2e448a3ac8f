"""One image file in, one result file out. It knows no database."""
