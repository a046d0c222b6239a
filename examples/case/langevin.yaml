# A particle in a trap. Noise moves only its velocity.
state: [x, v]
drift: [v, -x - 0.5 * v]
diffusion: [0, 1]
domain:
  box:
    x: {range: [-1.5, 1.5], walls: absorb}
    v: {range: [-inf, inf], walls: open}
dt: 0.005
dt_obs: 0.1
horizon: 6
