# A domain of size 1e6, a thousand sizes from the origin.
state: [x]
drift: [0]
diffusion: [2000]
domain:
  box:
    x: {range: [1.0e9, 1.001e9], walls: absorb}
dt: 100
dt_obs: 2000
horizon: 80000
