#!/bin/sh
# The server drops every packet once it has sent this line.
echo "restarting the firewall"
sleep 600
