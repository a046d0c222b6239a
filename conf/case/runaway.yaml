# Runaway electrons in a tokamak: equations (60) to (63) of the paper.
state: [p, xi, r]  # momentum, cosine of the pitch angle, minor radius
params:
  Z: 1
  E0: 0.0005
  tau: 6000
  T_ref: 3
  T_f: 0.05
  mc2: 500
  D0: 0.01
  r_m: 0.5
  L_D: 0.1
  delta_p: 2
let:
  E: E0 * (T_ref / T_f)**1.5
  v_T: sqrt(T_f / T_ref)
  log_density: 14.9 - 0.5 * log(0.28)
  nu: (T_ref / T_f)**1.5 * (log_density + log(T_f)) / (log_density + log(T_ref))
  gamma: sqrt(1 + 2 * T_ref / mc2 * p**2)
  per_p: 1 / p
  per_gamma: 1 / gamma
  y: p * per_gamma * (1 / v_T)
  per_y: v_T * gamma * per_p
  phi: erf(y)
  # The cap changes nothing in float32, and keeps the arithmetic clear of slow subnormal numbers.
  phi_slope: 2 / sqrt(pi) * exp(-min(y**2, 50))
  psi: (phi - y * phi_slope) * per_y**2 / 2
  C_A: nu * v_T**2 * psi * per_y
  C_A_slope: nu * v_T * (phi_slope - 3 * psi * per_y) * per_y * per_gamma**3
  C_F: 2 * nu * v_T * psi
  C_B: nu * v_T**2 / 2 * per_y * (Z + phi - psi + (2 * T_f / mc2)**2 / 2 * y**2)
  sin2: 1 - xi**2
  F: 1 / (1 + exp((r_m - r) * (2 / L_D)))  # (1 + tanh((r - r_m) / L_D)) / 2
  D_r: D0 * F * exp(-min(p**2 * (1 / delta_p**2), 50))
drift:
  - E * xi - gamma * p * sin2 * (1 / tau) - C_F + 2 * C_A * per_p + C_A_slope
  - sin2 * (E * per_p + xi * per_gamma * (1 / tau)) - 2 * xi * C_B * per_p**2
  - 2 / L_D * (1 - F) * D_r
diffusion:
  - sqrt(2 * C_A)
  - sqrt(2 * C_B * sin2) * per_p
  - sqrt(2 * D_r)
domain:
  box:
    p: {range: [0.5, inf], walls: [clamp, open]}
    xi: {range: [-1, 1], walls: reflect}
    r: {range: [0, 1], walls: [reflect, absorb]}
dt: 0.005
dt_obs: 0.2
horizon: 20
scheme: euler
bridge: true

maxwellian: {coordinate: p, unit: T_ref, range: [0.5, 5]}
train_start:
  mixture:
    - {share: 0.94, start: {maxwellian: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}}
    - {share: 0.06, start: {p: [0.5, 14]}}  # covers what runaways reach by t = 30
start: {maxwellian: 10}
counts:
  n_RE: {coordinate: p, above: 1.75}
checks:
  starts: [{maxwellian: 10}, {maxwellian: 4}, {maxwellian: 7}]
  times: [5, 10, 20, 30]
tolerance: {survival: 0.002, count_relative: 0.01, w1: 0.01, exit_time: 0.005, wall_share: 0.003, exit_state: 0.03}
