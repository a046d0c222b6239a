# Feller's diffusion, which reaches zero and ends there.
state: [x]
drift: [-0.5 * x]
diffusion: [sqrt(x)]
domain:
  box:
    x: {range: [0, inf], walls: [absorb, open]}
dt: 0.0005
dt_obs: 0.05
horizon: 2
