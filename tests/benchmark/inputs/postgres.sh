#!/bin/sh
# postgres.sh create|TRANSACTIONS: makes a PostgreSQL database, or starts its server, loads it with two clients and stops it.
set -eu
# PostgreSQL refuses to run as root, and in a new user namespace nobody is root.
[ "$(id -u)" != 0 ] || exec unshare --user sh "$0" "$@"

for folder in /usr/lib/postgresql/*/bin; do PATH="$folder:$PATH"; done
export PGDATA="$PWD/postgres" PGHOST="$PWD" PGDATABASE=postgres
[ "$1" != create ] || initdb --no-sync --auth=trust >/dev/null
pg_ctl --silent --log=postgres.log --options="-F -h '' -k '$PGHOST'" start
trap 'pg_ctl --silent stop' EXIT
if [ "$1" = create ]; then
    pgbench --initialize --quiet --scale=2 2>/dev/null
else
    pgbench --no-vacuum --client=2 --transactions="$1" | grep 'actually processed'
fi
