"""Passes that choose which thread block, and how many warps, run each program."""
