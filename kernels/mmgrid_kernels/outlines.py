"""The outlines of a set of nodes on a square lattice, by marching squares."""

from mmgrid_kernels.jit import In, Out, kernel


@kernel
def trace(inside: In, width: int, starts: In, seen: Out, pairs: Out, ends: Out) -> int:
    """Walk each outline with the set on the left, and return how many there are.

    `inside` is a flat table of rows of `width`, false all along its border. `starts` are the nodes
    in the set whose next in the row is not; every outline passes one. Each step puts a node in the
    set and its neighbour outside into `pairs`, and `ends` gets where each outline stops there.
    Nodes that touch only at a corner are joined.
    """
    n_pairs = n_outlines = 0
    for start in starts:
        if seen[start]:
            continue
        inner, outer = start, start + 1
        while not (outer == inner + 1 and seen[inner]):
            across = outer - inner
            seen[inner] |= across == 1
            pairs[n_pairs, 0], pairs[n_pairs, 1] = inner, outer
            n_pairs += 1
            ahead = -across * width if abs(across) == 1 else across // width
            if inside[outer + ahead]:
                inner = outer + ahead
            elif inside[inner + ahead]:
                inner, outer = inner + ahead, outer + ahead
            else:
                outer = inner + ahead
        ends[n_outlines] = n_pairs
        n_outlines += 1
    return n_outlines
