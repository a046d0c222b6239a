# Brownian motion between two absorbing circles.
state: [x, y]
drift: [0, 0]
diffusion: [1, 1]
domain:
  shell: {center: [0, 0], radii: [0.5, 2], walls: absorb}
dt: 0.001
dt_obs: 0.02
horizon: 0.8
