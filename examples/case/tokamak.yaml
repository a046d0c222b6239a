# Diffusion across a bean-shaped cross-section. Only the divertor, edge 0, absorbs.
state: [R, Z]
drift: [0, -0.2]
diffusion: [0.5, 0.5]
domain:
  polygon:
    vertices: [[1.2, -1], [1.8, -1], [2.4, -0.4], [2.4, 0.4], [1.8, 1], [1.2, 1], [1.5, 0]]
    walls: [absorb, reflect, reflect, reflect, reflect, reflect, reflect]
dt: 0.005
dt_obs: 0.1
horizon: 4
