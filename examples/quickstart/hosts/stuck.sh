#!/bin/sh
# Two shells deep, deaf to TERM and HUP, cat waits for a writer that never comes.
trap '' TERM HUP
mkfifo queue
echo "draining the queue"
sh -c 'cat queue; echo drained'
echo finished
