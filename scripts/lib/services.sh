# shellcheck shell=bash
# Shared by the scripts that run a command with real servers:
#
#   source "$(dirname "$0")/lib/services.sh"
#   parse_command "$@"
#   port=$(find_free_port)
#   start_service web python3 -m http.server --bind 127.0.0.1 "$port"
#   wait_until web is_port_open "$port"
#   run_command
#
# Sourcing it sets $scripts, $cache and $scratch, and takes over the exit and
# signal traps. No state is exported, so such scripts nest.

set -euo pipefail

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/wordcount-bigtable
scratch=$(mktemp -d -t wordcount-XXXXXX)
mkdir -p "$cache"
declare -A service_pids=()
command_pid=

# Hadoop and HBase need both, and every JVM would otherwise print warnings.
# shellcheck disable=SC2034 # Used by the caller.
java_access_flags=(--enable-native-access=ALL-UNNAMED --sun-misc-unsafe-memory-access=allow)

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# parse_command -- COMMAND...: stores COMMAND for run_command. The caller removes
# its own options first, and may list them in $usage_options.
parse_command() {
  if [[ $# -lt 2 || $1 != -- ]]; then
    echo "usage: $0 ${usage_options:+$usage_options }-- COMMAND [ARGUMENT...]" >&2
    exit 2
  fi
  command_line=("${@:2}")
}

# Runs the command and returns its status. Bash defers traps during a foreground
# command, so it runs as a background job, with the stdin and the signal
# dispositions that such jobs otherwise lose.
run_command() {
  local status=0
  env --default-signal=INT,QUIT -- "${command_line[@]}" <&0 &
  command_pid=$!
  wait "$command_pid" || status=$?
  command_pid=
  return "$status"
}

# Prints a free loopback port from below the ephemeral range, so that no
# outgoing connection takes it while its server starts or restarts.
find_free_port() {
  local port
  while port=$((12000 + SRANDOM % 20000)); is_port_open "$port"; do :; done
  echo "$port"
}

is_port_open() {
  (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# start_service NAME PROGRAM...: logs to $scratch/NAME.log. In a session of its
# own the server survives Ctrl-C, so the command can still clean up against it;
# the parent-death signal covers a kill -9 of this script.
start_service() {
  setsid setpriv --pdeathsig KILL "${@:2}" </dev/null >>"$scratch/$1.log" 2>&1 &
  service_pids[$1]=$!
  disown # Keeps bash from announcing the kill.
}

# wait_until NAME CHECK...: polls CHECK. Fails with the end of the log if the
# service dies or takes more than five minutes.
wait_until() {
  local deadline=$((SECONDS + 300))
  until "${@:2}" >/dev/null 2>&1; do
    if ! is_running "${service_pids[$1]}" || ((SECONDS > deadline)); then
      tail -n 40 "$scratch/$1.log" >&2
      die "$1 did not start"
    fi
    sleep 0.1
  done
}

is_running() {
  [[ $(ps -o stat= -p "$1") == [^Z]* ]]
}

# Prints a process and its descendants, which may have left its process group.
list_process_tree() {
  local child
  echo "$1"
  for child in $(pgrep -P "$1"); do list_process_tree "$child"; done
}

stop_all_processes() {
  local pid pids=() deadline=$((SECONDS + 30))
  trap '' INT TERM HUP
  set +e
  if [[ $command_pid ]]; then
    # SIGTERM first: the command may have servers of its own to stop.
    mapfile -t pids < <(list_process_tree "$command_pid")
    kill "$command_pid"
    while is_running "$command_pid" && ((SECONDS < deadline)); do sleep 0.1; done
  fi
  # The servers hold only scratch data, so an orderly shutdown would be wasted.
  for pid in "${service_pids[@]}" $(jobs -p); do
    mapfile -t -O "${#pids[@]}" pids < <(list_process_tree "$pid")
  done
  kill -KILL -- "${pids[@]}" "${service_pids[@]/#/-}"
  for pid in "${pids[@]}"; do
    while is_running "$pid"; do sleep 0.05; done
  done
  rm -rf "$scratch"
} 2>/dev/null

trap stop_all_processes EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# build_cached DIR BUILD...: runs BUILD in an empty DIR unless it has succeeded there
# before. Concurrent callers wait for the first. Prints only on failure.
build_cached() {
  local dir=$1
  mkdir -p "${dir%/*}"
  {
    flock 9
    [[ -e $dir/.complete ]] && return
    echo "${0##*/}: installing ${dir##*/}" >&2
    rm -rf "$dir"
    mkdir "$dir"
    # As a job, because `set -e` is ignored in anything left of `||`.
    (set -e; cd "$dir"; "${@:2}") >"$dir.log" 2>&1 9>&- &
    wait $! || { tail -n 40 "$dir.log" >&2; die "could not install ${dir##*/}"; }
    touch "$dir/.complete"
  } 9>"$dir.lock"
}

# Prints a short hash of stdin, so that changed inputs get a new cache entry.
hash_stdin() {
  sha256sum | cut -c1-12
}

# install_python_venv NAME REQUIREMENT...: sets $venv to a cached virtual environment.
install_python_venv() {
  venv=$cache/$1-$({ python3 -V; echo "${@:2}"; } | hash_stdin)
  build_cached "$venv" create_venv "${@:2}"
}

create_venv() {
  python3 -m venv .
  bin/pip install --quiet "$@"
}

# build_jvm_classpath NAME: sets $classpath to the compiled scripts/jvm/NAME/*.java
# and the dependencies in the pom.xml beside them.
build_jvm_classpath() {
  local source=$scripts/jvm/$1 jars classes
  jars=$cache/$1-jars-$(hash_stdin <"$source/pom.xml")
  classes=$cache/$1-classes-$(cat "$source"/{pom.xml,*.java} | hash_stdin)
  build_cached "$jars" mvn --batch-mode --quiet --file "$source/pom.xml" \
    dependency:copy-dependencies -DoutputDirectory="$jars" -DincludeScope=runtime
  build_cached "$classes" compile_jar "$jars/*" "$source"/*.java
  # shellcheck disable=SC2034 # Used by the caller.
  classpath="$classes/classes.jar:$jars/*"
}

# Builds a jar, because that is what Hadoop ships to its workers.
compile_jar() {
  javac --release 25 -proc:none -d classes -cp "$@"
  jar --create --file classes.jar -C classes .
}

# write_launcher NAME WORD...: writes $scratch/bin/NAME, which runs the words followed
# by its own arguments.
write_launcher() {
  mkdir -p "$scratch/bin"
  printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$scratch/bin/$1"
  chmod +x "$scratch/bin/$1"
}

# print_hadoop_xml NAME=VALUE...: prints a settings file for Hadoop or HBase.
print_hadoop_xml() {
  local setting
  echo '<configuration>'
  for setting; do
    echo "<property><name>${setting%%=*}</name><value><![CDATA[${setting#*=}]]></value></property>"
  done
  echo '</configuration>'
}

# print_log4j_properties LEVEL: prints settings that log to stderr, as Hadoop's do.
print_log4j_properties() {
  printf 'log4j.%s\n' "rootLogger=$1,stderr" \
    appender.stderr=org.apache.log4j.ConsoleAppender \
    appender.stderr.target=System.err \
    appender.stderr.layout=org.apache.log4j.PatternLayout \
    'appender.stderr.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n'
}
