# Geometric Brownian motion, which ends when it falls to 0.5.
state: [s]
params: {mu: 0.05, sigma: 0.3}
drift: [mu * s]
diffusion: [sigma * s]
domain:
  box:
    s: {range: [0.5, inf], walls: [absorb, open]}
dt: 0.002
dt_obs: 0.1
horizon: 4
