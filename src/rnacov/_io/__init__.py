"""Readers for count files, sample sheets and gene sets. `assembly.py` has `read_counts`."""
