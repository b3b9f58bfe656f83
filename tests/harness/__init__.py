"""Drives olc from outside, as a user does: through its command line and its C interface.

`suites` makes cases and checks olc on them, and `benchmark` times it. Both stand on this package.
"""
