"""The attacker's strategies: finding an optimal one, and evaluating a given one."""
