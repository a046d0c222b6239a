# Advection and diffusion in a cellular flow: equations (57) to (59) of the paper.
state: [x1, x2]
params: {Pe: 5, n: 2}
drift:
  - -Pe * pi * cos(pi * x2) * sin(n * x1)
  - Pe * n * sin(pi * x2) * cos(n * x1)
diffusion: [1, 1]
domain:
  box:
    x1: {range: [-pi, pi], walls: periodic}
    x2: {range: [0, 2], walls: absorb}
dt: 0.0025
dt_obs: 0.05
horizon: 1
scheme: heun  # Euler spirals out of the cells
bridge: true

start: [0, 1]
exact: pde
checks:
  starts: [[0, 1], [pi/2, 1], [pi/4, 0.5], [1, 1.8], uniform]
  times: [0.25, 1]
tolerance: {survival: 0.003, survival_relative: 0.02, exit_time: 0.005, wall_share: 0.003, exit_state: 0.03}
