# Correlated noise in a box that leaks on one side.
state: [x, y]
params: {rho: 0.7}
drift: [0, 0]
diffusion:
  - [1, 0]
  - [rho, sqrt(1 - rho**2)]
domain:
  box:
    x: {range: [0, 1], walls: [reflect, absorb]}
    y: {range: [0, 1], walls: reflect}
dt: 0.0005
dt_obs: 0.025
horizon: 1
