#!/bin/sh
# usage: NAME
# Prints the addresses that a name has on this node, a line each.
getent ahosts "$1" | cut -d ' ' -f 1 | sort -u
