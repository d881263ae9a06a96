#!/bin/sh
# usage: END
# Runs one command after another, each as if it were an exec of its own, and prints END on both outputs after each.
# A command comes on stdin: END; each word as its number of lines and then those; "input SIZE"; and that many bytes.
end=$1 nl='
'
while read -r line && [ "$line" = "$end" ]; do
  set --
  while read -r lines size || exit 1; [ "$lines" != input ]; do
    IFS= read -r word
    while [ $((lines -= 1)) -gt 0 ] && IFS= read -r line; do word=$word$nl$line; done
    set -- "$@" "$word"
  done
  # Input that the command leaves unread is dropped. Each cat waits for whatever the command has left running,
  # so none of its output is taken for the next one's.
  { head -c "$size" | { setsid env "$@"; cat >/dev/null; } 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat
  printf %s "$end"
  printf %s "$end" >&2
done
