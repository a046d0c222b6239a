"""From observed tracks to trained networks."""
