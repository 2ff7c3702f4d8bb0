# shellcheck shell=bash
# conda: redis/bin/redis-server
# expect: twice(21) = 42
start() {
  redis-server --bind 127.0.0.1 --appendonly yes &
  until [[ $(redis-cli ping 2>&1) == PONG ]]; do kill -0 $! && sleep 0.1 || exit; done
}
stop() { redis-cli shutdown && wait $!; }
start
redis-cli set n 21
redis-cli bgsave
stop
start
echo "twice(21) = $(redis-cli incrby n 21)"
stop
