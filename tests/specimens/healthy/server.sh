#!/bin/bash
# An idle entry point: a log filter, a coprocess that awaits its orders, and a pipeline.
exec > >(cat)
coproc cat
echo ready
tail -f /dev/null | while read -r line; do echo "$line"; done
