"""The loops for which PyTorch has no quick form on a CPU. Numba compiles them, and needs no C compiler."""
