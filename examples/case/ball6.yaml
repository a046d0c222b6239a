# Brownian motion in a ball of six dimensions.
state: [a, b, c, d, e, f]
drift: [0, 0, 0, 0, 0, 0]
diffusion: [1, 1, 1, 1, 1, 1]
domain:
  ball: {center: [0, 0, 0, 0, 0, 0], radius: 1, wall: absorb}
dt: 0.0005
dt_obs: 0.01
horizon: 0.2
