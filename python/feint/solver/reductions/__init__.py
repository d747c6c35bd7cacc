"""Objectives that are solved by turning them into reachability or a reward until a target."""
