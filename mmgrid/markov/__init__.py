"""Partition Markov models: histories with the same future share one law."""
