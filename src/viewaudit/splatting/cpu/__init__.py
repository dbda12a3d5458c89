"""The CPU renderer: numba kernels with analytic gradients, one file for each stage."""
