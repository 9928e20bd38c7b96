# A disaggregated test runs once in each role, and its copies meet in --output-dir.
# CTX_SERVERS and GEN_SERVERS are "SERVERS NODES_OF_EACH GPUS_OF_EACH".
pytest=("$@")
next_node=0
rank=0
# If one role fails, the others would wait for it.
trap 'exit 1' USR1
start() {
  DISAGG_SERVING_TYPE=$1 RANK=$rank srun --overlap --kill-on-bad-exit=1 "${@:2}" "${pytest[@]}" || kill -USR1 $$ &
  rank=$((rank + 1))
}
start_servers() {
  local kind=$1 count=${2:-0} nodes=$3 gpus=$4 index
  for ((index = 0; index < count; index++)); do
    start "${kind}_$index" --mpi=pmix --relative=$next_node --nodes=$nodes \
      --ntasks=$gpus --ntasks-per-node=$((gpus / nodes)) trtllm-llmapi-launch
    next_node=$((next_node + nodes))
  done
}
# With these variables, importing MPI would make the client and the proxy join an MPI job.
without_mpi='unset ${!PMI@} ${!MPI@} ${!OMPI@} ${!SLURM@}; exec "$@"'
for role in BENCHMARK DISAGG_SERVER; do
  start $role --mpi=none --relative=0 --nodes=1 --ntasks=1 --ntasks-per-node=1 bash -c "$without_mpi" $role
done
start_servers GEN $GEN_SERVERS
start_servers CTX $CTX_SERVERS
wait
