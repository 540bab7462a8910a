#!/bin/bash
# Runs a launch under libprof, and ends it if it deadlocks: watchdog.sh mpirun -n 2 ./app
mkdir -p profiles
LIBPROF_DIR=$(mktemp -d profiles/job-XXXXXX) # With a folder of its own, the newest run is this one.
export LIBPROF_DIR
prof run -- "$@" &
job=$!
while kill -0 $job && ! prof status; do sleep 1; done >/dev/null 2>&1 # Until the ranks have started.
prof status --watch --check >"$LIBPROF_DIR/status.log"
if [ $? = 3 ]; then
  echo "Deadlock: see $LIBPROF_DIR/status.log"
  kill $job
fi
wait $job
