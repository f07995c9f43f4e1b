#!/usr/bin/env bash
# Loads, upserts and queries a table in a temporary directory. The orders are made up.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --bin table
binary=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)/table
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp examples/*.csv "$work"
cd "$work"

table() {
  printf '\n$ table %s\n' "$*"
  "$binary" "$@"
}

table write orders orders.csv --partition-by day \
  --schema 'id BIGINT NOT NULL, day DATE, city STRING, total DECIMAL(9,2), status STRING'
table merge orders changes.csv --on id
table read orders --where "day = '2027-01-02' AND status = 'refunded'"
table explain orders --where "day >= '2027-01-02' AND id < 25"
table sql 'SELECT city, count(*) AS orders, sum(total) AS revenue FROM delta.`orders` GROUP BY city ORDER BY revenue DESC'
table sql 'SELECT count(*) AS before_merge FROM delta.`orders` VERSION AS OF 0'
table describe orders
