"""Plumbing that every layer shares: argument checks, flat buffers, threads and docstrings."""
