"""Objectives with no step bound, solved by graph analysis and Bellman equations."""
