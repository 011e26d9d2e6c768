"""Grids: a joint distribution as mass in the cells of a product of axes."""
