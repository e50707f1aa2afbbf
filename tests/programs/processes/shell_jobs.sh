#!/bin/sh
# Pipelines, substitutions, background jobs, traps and redirections in a shell.
set -eu

test "$(printf 'b\na\nb\n' | sort | uniq -c | tr -d ' \n')" = 1a2b
test "$(yes | head -n 1)" = y
(exit 3) &
wait $! || echo "job ended with $?"
trap 'echo trapped' USR1
kill -USR1 $$
echo "to a file" >file
cat file
echo "to standard error" >&2
exec echo ok
