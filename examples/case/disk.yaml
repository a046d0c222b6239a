# Brownian motion in a disk.
state: [x, y]
drift: [0, 0]
diffusion: [1, 1]
domain:
  ball: {center: [0, 0], radius: 1, wall: absorb}
dt: 0.001
dt_obs: 0.02
horizon: 0.8
