"""What the core's sparse LU decomposition needs from Python: SciPy's order, and memory."""
