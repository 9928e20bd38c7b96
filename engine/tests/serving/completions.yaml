# The loads are small, because CI may have no GPU.
server_configs:
- name: batch4
  max_batch_size: 4
  client_configs:
  - {name: alone, concurrency: 1, iterations: 8, isl: 64, osl: 32}
  - {name: batched, concurrency: 4, iterations: 4, isl: 64, osl: 32}
