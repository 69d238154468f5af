"""The contenders of the speed benchmark. Each is timed in a process of its own."""
