"""Two ways to advance particles, the simulator and the surrogate, and the rollout around both."""
