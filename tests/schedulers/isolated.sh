# shellcheck shell=bash
# Runs the test that sources this again, in namespaces of its own: its daemons see only a private
# loopback, and end with it. The test's first argument is the build folder.
if [[ -z ${ISOLATED:-} ]]; then
  isolate=(unshare --net --uts --pid --fork --kill-child --mount-proc)
  ((EUID == 0)) || isolate+=(--map-current-user --keep-caps)
  if "${isolate[@]}" true; then ISOLATED=1 exec "${isolate[@]}" bash "$0" "$@"; fi
fi

build=$(realpath "$1")
repository=$(realpath "$(dirname "$0")/../..")
export PATH=$build/bin:$build/tests/programs:$PATH:/usr/sbin:/sbin
# shellcheck source=tests/support/checks.sh
source "$repository/tests/support/checks.sh"
[[ -n ${ISOLATED:-} ]] || skip "this user cannot make namespaces"

need() {
  local program
  for program; do command -v "$program" >/dev/null || skip "$program is missing"; done
}

need ip
ip link set lo up
# Slurm resolves with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count as having IPv4.
ip address add 127.0.0.2/8 dev lo
hostname localhost
