"""The video prediction models that the enchanting attack plans with, and their training."""
