"""What kernels are written with: compiling and its cache, structs, bits, SIMD and threads."""
