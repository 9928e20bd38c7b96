# Small loads: CI builds the engine without optimisation, and may have no GPU.
server_configs:
- name: batch4
  max_batch_size: 4
  client_configs:
  - {name: alone, concurrency: 1, iterations: 2, isl: 8, osl: 8}
  - {name: batched, concurrency: 4, iterations: 1, isl: 8, osl: 8}
