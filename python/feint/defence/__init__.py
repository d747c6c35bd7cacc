"""Defences against observation attacks: hardening a policy, and shielding it."""
