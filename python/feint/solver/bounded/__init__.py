"""Objectives with a step bound, solved by backward induction."""
