#!/bin/sh
# Starts as the gateway does, naming a port that the test itself serves.
echo "$* key=$ANTHROPIC_API_KEY home=$HOME"
echo "listening on http://127.0.0.1:${PORT:?no port}" >&2
exec sleep 60
