"""Tools for writing kernels, the functions that numba compiles to machine code."""
