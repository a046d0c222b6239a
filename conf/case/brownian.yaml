# Brownian motion between two absorbing walls: equation (54) of the paper.
state: [x]
drift: [0]
diffusion: [1]
domain:
  box:
    x: {range: [0, 6], walls: absorb}
dt: 0.01  # with the bridge test this equation has no visible time-step error
dt_obs: 0.05
horizon: 3
scheme: euler
bridge: true

start: [1]
exact: series
checks:
  starts: [[1], [0.2], [3], [5.5], uniform]
  times: [0.05, 1, 2, 3]
tolerance: {survival: 0.002, exit_probability: 0.01, exit_time: 0.005, wall_share: 0.003, exit_state: 0.03}
