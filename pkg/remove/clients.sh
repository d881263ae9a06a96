#!/bin/sh
# usage: PORT
# Prints the address and port of each client that is connected to a port on this node, a line each.
ss -Htn state established "sport = :$1" | tr -s ' ' | cut -d ' ' -f 4
