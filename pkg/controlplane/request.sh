#!/bin/sh
# Asks a health endpoint. processes.sh is put before this text, and the input names kubectl.

# kubectl comes last, since each run takes a tenth of a second from components that are starting.
request() { # HOST PORT SERVER PATH
  answer_time=$((3 * ${CPJOIN_PACE:-1}))
  if command -v curl >/dev/null; then
    case $(curl -q -gsk --noproxy '*' --max-time $answer_time -o /dev/null -w '%{http_code}' -- "$3$4") in
      200) return 0 ;;
      401 | 403) ;;
      *) return 1 ;;
    esac
  fi
  # shellcheck disable=SC2016 # bash expands them
  timeout $answer_time bash -c ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null &&
    "$(values kubectl)" --kubeconfig /etc/kubernetes/admin.conf --server "$3" --insecure-skip-tls-verify \
      --request-timeout ${answer_time}s get --raw "$4" >/dev/null 2>&1 </dev/null
}
