"""Building the sparse model of a policy in its world, on the core's explorer."""
