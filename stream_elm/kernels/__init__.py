"""What all array code shares: numba's compiler and its cache, array types, and the BLAS limit."""
