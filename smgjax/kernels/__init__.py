"""C++ kernels for the CPU. Each stands in for a pure-JAX function, which is its reference."""
