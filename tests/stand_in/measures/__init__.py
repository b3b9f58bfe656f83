"""What a Python program gains from olc, beyond the time of a run. Each module prints a table."""
