#!/bin/sh
# Keeps HOST[:PORT]/$OWN_FILE, in each of the node's folders named as arguments, equal to the CAs in /certificates.
# It touches no other file. The pod is Ready while /state/problems is empty.
set -u

is_delivered() {
  test -z "${DIGEST:-}" || test "$DIGEST  -" = "$(
    for source in /certificates/*; do
      test -f "$source" && echo "${source##*/}" && cat "$source"
    done | sha256sum
  )"
}

# One malformed *.crt stops every pull from its registry.
is_certificate() {
  grep -q -e '-BEGIN CERTIFICATE-' "$1" && grep -q -e '-END CERTIFICATE-' "$1" && ! grep -q 'PRIVATE KEY-' "$1"
}

install_certificate() {
  source=$1 folder=$2
  cmp -s "$source" "$folder/$OWN_FILE" && return
  # The draft's name must not end in .crt, or the runtime would read it half-written.
  draft=$folder/.$OWN_FILE.draft
  if error=$({
    test ! -d "$folder/$OWN_FILE" && mkdir -p "$folder" && rm -f "$draft" &&
      cat "$source" >"$draft" && mv -f "$draft" "$folder/$OWN_FILE"
  } 2>&1); then
    echo "wrote ${folder#/host}/$OWN_FILE" >&2
    test ! -s "$folder/hosts.toml" || echo "${folder#/host}/hosts.toml must list $OWN_FILE under ca" >&2
  else
    echo "cannot write ${folder#/host}/$OWN_FILE: ${error##*: }"
  fi
}

install_all() {
  for source in /certificates/*; do
    key=${source##*/}
    case $key in
      '*' | *.pem | *.crt) continue ;;
      *..*) registry=${key%..*}:${key##*..} ;;
      *) registry=$key ;;
    esac
    if is_certificate "$source"; then
      install_certificate "$source" "$1/$registry"
    else
      echo "the ConfigMap's $key is not a PEM certificate"
    fi
  done
}

remove_stale() {
  for file in "$1"/*/"$OWN_FILE"; do
    test -e "$file" || test -L "$file" || continue
    folder=${file%/*}
    key=${folder##*/}
    case $key in *:*) key=${key%:*}..${key##*:} ;; esac
    test -f "/certificates/$key" && continue
    if error=$(rm -f "$file" "$folder/.$OWN_FILE.draft" 2>&1); then
      echo "removed ${file#/host}" >&2
      rmdir "$folder" 2>/dev/null
    else
      echo "cannot remove ${file#/host}: ${error##*: }"
    fi
  done
}

trap 'exit 0' TERM INT
umask 022
rm -f /state/problems
while :; do
  if is_delivered; then
    for root in "$@"; do
      install_all "/host$root"
      remove_stale "/host$root"
    done
  else
    echo "the ConfigMap on this node is not the one that the DaemonSet was made for"
  fi >/state/draft
  mv -f /state/draft /state/problems

  if test -s /state/problems; then
    pause=2
  elif test -n "${WITHDRAW:-}"; then
    # Done for good: another pass could remove what a successor has just written.
    while :; do sleep 3600 & wait $!; done
  else
    pause=10
  fi
  sleep "$pause" & wait $!
done
