#!/bin/sh -e
# A script is run by its interpreter, with the option on its first line.
# test-status: 5

echo "$0 has $# arguments"
(exit 5)
echo "-e was lost"
