"""The parts of `harden`: its loop, its training methods, and the planner of lookup tables."""
