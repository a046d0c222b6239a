# A bead in a channel one micron wide, in SI units.
state: [x]
params: {D: 4.0e-13}
drift: [0]
diffusion: [sqrt(2 * D)]
domain:
  box:
    x: {range: [0, 1.0e-6], walls: absorb}
dt: 0.001
dt_obs: 0.02
horizon: 0.6
