#!/bin/sh
echo "$(uname -s) is up"
