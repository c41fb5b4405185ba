#!/bin/sh
# A command substitution never ends, as the agent that it started in the background keeps its pipe.
start_agent() {
    tail -f /dev/null &
    echo "$!"
}
echo ready
agent=$(start_agent)
echo "agent $agent is up"
