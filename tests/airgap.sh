#!/usr/bin/env bash
# Case D4. Started in an unpacked bundle, with a new home, in a network namespace that has nothing in it.
set -euo pipefail
claw=$PWD/bin/claw
export CLAW_KEEP_LOADED=0
ip link set lo up
trap 'jobs -rp | xargs -r kill || true' EXIT

"$claw" import .
"$claw" verify
mkdir work && cd work
"$claw" doctor
"$claw" run --no-tools --temperature 0 Name the capital of France. </dev/null | grep Paris
"$claw" bench --only call --rounds 1 | grep "short call"
"$claw" eval --json --only tuning/chat-greeting | grep '"all"'
"$claw" serve &
until curl -sf http://127.0.0.1:18789/health >/dev/null; do kill -0 $!; sleep 0.2; done
curl -sf http://127.0.0.1:18789/v1/chat/completions \
  -d '{"temperature": 0, "messages": [{"role": "user", "content": "Name the capital of France."}]}' | grep Paris
"$claw" stop

# The kernel counts each attempt to send to an address that it has no route to.
attempts=$(nstat -asz IpOutNoRoutes Ip6OutNoRoutes | awk '{ all += $2 } END { print all }')
[[ $attempts == 0 ]] || { echo "claw tried $attempts times to reach another machine" >&2 && exit 1; }
