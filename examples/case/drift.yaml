# A steady drift between two walls, for any speed v in a range.
state: [x]
params: {v: 1}
vary: {v: [0.5, 2]}
drift: [v]
diffusion: [0.5]
domain:
  box:
    x: {range: [0, 1], walls: absorb}
dt: 0.002
dt_obs: 0.02
horizon: 1
