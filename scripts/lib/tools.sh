# shellcheck shell=bash
# Installs and builds the programs that the scripts run.

# apt_install PACKAGE...: fails where there is no apt, or no permission to use it.
apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  type -P apt-get >/dev/null || return
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  echo "${0##*/}: installing $*" >&2
  "${apt[@]}" update >&2 && "${apt[@]}" install --yes "$@" >&2
}

# build_release [CARGO-OPTION...]: sets $release to the output directory.
build_release() {
  local manifest=(--locked --manifest-path "$(dirname "${BASH_SOURCE[0]}")/../../Cargo.toml")
  cargo build --release "${manifest[@]}" "$@"
  # shellcheck disable=SC2034 # Used by the caller.
  release=$(cargo metadata --no-deps --format-version 1 "${manifest[@]}" |
    sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/release
}
