# Hopping between two wells, with no wall at all.
state: [x]
drift: [x - x**3]
diffusion: [0.6]
domain:
  box:
    x: {range: [-inf, inf], walls: open}
dt: 0.005
dt_obs: 0.25
horizon: 10
