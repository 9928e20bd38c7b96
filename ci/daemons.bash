# Functions that ci/slurm, ci/opensearch and ci/s3 share, to manage daemons whose files are all in one folder.

# Usage: retry_for SECONDS COMMAND... Repeats the command until it succeeds, and fails when the time is up.
retry_for() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        if [ $SECONDS -ge $deadline ]; then
            return 1
        fi
        sleep 0.1
    done
}

# Usage: has_files FOLDER
has_files() {
    [ -n "$(ls -A "$1" 2>/dev/null)" ]
}

# Usage: is_running PID_FILE
# The pid may have been reused by another process, so the command line must also name the pid file's folder.
is_running() {
    local pid_file=$1
    local folder=${pid_file%/*}
    local pid
    pid=$(cat "$pid_file" 2>/dev/null) || return 1
    grep -qsF "$folder/" "/proc/$pid/cmdline"
}

# Usage: has_stopped PID_FILE
has_stopped() {
    ! is_running "$1"
}

# Usage: stop_daemon PID_FILE SECONDS. Sends SIGTERM, and then SIGKILL if the daemon still runs after that time.
stop_daemon() {
    local pid_file=$1
    local grace=$2
    local pid
    pid=$(cat "$pid_file" 2>/dev/null) || return 0
    if is_running "$pid_file"; then
        kill "$pid" || true
    fi
    if ! retry_for "$grace" has_stopped "$pid_file"; then
        kill -KILL "$pid" || true
    fi
}
