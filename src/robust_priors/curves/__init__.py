"""Curves and products that shrink toward a straight line: a basis and a slack for the solvers."""
