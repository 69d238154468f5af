"""The hot operations: each in pure JAX, and as a C++ drop-in for the CPU."""
