# Five coordinates, with an angle that drifts: a toy of transport in a torus.
state: [r, th, v, mu, z]
drift: ["0.3*sin(th) - 0.2*r", "1 + v", "-v + 0.5*cos(th)", "0.5 - mu", "v - z"]
diffusion: ["0.3 + 0.2*mu", "0.3", "0.7", "0.3", "0.4"]
domain:
  box:
    r: {range: [0, 1], walls: [reflect, absorb]}
    th: {range: [-pi, pi], walls: periodic}
    v: {range: [-2, 2], walls: reflect}
    mu: {range: [0, 1], walls: reflect}
    z: {range: [-1, 1], walls: absorb}
dt: 0.01
dt_obs: 0.1
horizon: 2
