"""Numba kernels of mmgrid: arrays in, arrays out. Not a public interface."""
