#!/bin/sh
# Keeps HOST[:PORT]/$OWN_FILE, in each of the node's folders named as arguments, equal to the CAs in /certificates.
# A runtime reads only the first folder that it finds for a registry, so ours carries over what it would hide.
# It changes nobody else's file. The pod is Ready while /state/problems is empty.
# The kubelet turns two dollar signs into one, so none may follow another.
set -u
pod=${POD_ROOT:-}
certificates=$pod/certificates state=$pod/state host=$pod/host
own_prefix=${OWN_FILE%.crt}_

warn() {
  echo "warning: $*" >>"$state/warnings"
}

exists() {
  test -e "$1" || test -L "$1"
}

is_delivered() {
  test -z "${DIGEST:-}" || test "$DIGEST  -" = "$(
    for each in "$certificates"/*; do
      test -f "$each" && echo "${each##*/}" && cat "$each"
    done | sha256sum
  )"
}

# One malformed *.crt stops every pull from its registry.
is_certificate() {
  grep -q -e '-BEGIN CERTIFICATE-' "$1" && grep -q -e '-END CERTIFICATE-' "$1" && ! grep -q 'PRIVATE KEY-' "$1"
}

# replace FILE, from standard input. The draft's name must not end in .crt, or the runtime would read it half-written.
replace() {
  draft=${1%/*}/.$OWN_FILE.draft
  if error=$({
    test ! -d "$1" && mkdir -p "${1%/*}" && rm -f "$draft" && cat >"$draft" && mv -f "$draft" "$1"
  } 2>&1); then
    echo "wrote ${1#"$host"}" >&2
  else
    echo "cannot write ${1#"$host"}: ${error##*: }"
  fi
}

remove() {
  if error=$(rm -f "$1" 2>&1); then
    echo "removed ${1#"$host"}" >&2
  else
    echo "cannot remove ${1#"$host"}: ${error##*: }"
  fi
}

# checksum_at PATH, of standard input.
checksum_at() {
  { echo "${1#"$host"}" && cat; } | sha256sum | cut -d ' ' -f 1
}

# is_generated HOSTS_TOML OWNER_PATTERN. Its name is fixed, so it has a checksum: edited or copied, it is not ours.
is_generated() (
  test -f "$1" && test ! -L "$1" && test -r "$1" && read -r _ owner checksum _ <"$1" || exit
  # shellcheck disable=SC2254
  case $owner in $2) test "$checksum" = "$(tail -n +2 "$1" | checksum_at "$1")" ;; *) false ;; esac
)

# Says whether the folder would be there without any of these DaemonSets.
is_theirs() (
  test -L "$1" && exit
  for file in "$1"/* "$1"/.[!.]*; do
    case ${file##*/} in
      operatorless_* | .operatorless_*) ;;
      hosts.toml) is_generated "$file" 'operatorless_*' || exit 0 ;;
      *) exists "$file" && exit ;;
    esac
  done
  test -e "$1" && test ! -r "$1"
)

# folder_read_without_us ROOT..., in containerd's order.
folder_read_without_us() (
  for root in "$@"; do
    test -n "$port_name" && exists "$host$root/$port_name" && echo "$root/$port_name" && exit
    is_theirs "$host$root/$registry" && echo "$root/$registry" && exit
    exists "$host$root/_default" && echo "$root/_default" && exit
  done
)

# Prints the hidden folder's hosts.toml with its paths made absolute, and with the CAs of our folder added.
carried_hosts() (
  ours=
  for file in "$folder"/operatorless_*.crt; do
    test -f "$file" && test ! -L "$file" && ours="$ours\"${file##*/}\", "
  done
  awk -v base="$hidden/" -v ours="${ours%, }" '
    function absolute(text,  done, token) {
      while (match(text, /"[^"]*"|\047[^\047]*\047|\[|\]|#/)) {
        token = substr(text, RSTART, RLENGTH)
        done = done substr(text, 1, RSTART - 1)
        text = substr(text, RSTART + RLENGTH)
        if (token == "#") return done
        if (token == "[") depth++
        else if (token == "]") depth--
        else if (length(token) > 2 && substr(token, 2, 1) != "/") token = substr(token, 1, 1) base substr(token, 2)
        done = done token
      }
      return done text
    }
    { sub(/\r$/, "") }
    depth { body = body absolute($0) "\n"; next }
    /^[ \t]*\[/ { table = $0 }
    /^[ \t]*["\047]?(ca|client)["\047]?[ \t]*=/ && table !~ /header[ \t]*\]/ {
      key = substr($0, 1, index($0, "="))
      value = absolute(substr($0, length(key) + 1))
      if (table == "" && key ~ /ca/) {
        value = value ~ /^[ \t]*\[/ ? substr(value, index(value, "[") + 1) : value "]"
        value = " [" ours ", " value
        has_ca = 1
      }
      $0 = key value
    }
    { body = body $0 "\n" }
    END { printf "%s%s", (has_ca ? "" : "ca = [" ours "]\n"), body }
  ' "$host$hidden/hosts.toml"
)

carry_hosts() (
  body=$(carried_hosts) || exit
  checksum=$(printf '%s\n' "$body" | checksum_at "$folder/hosts.toml")
  text="# $OWN_FILE $checksum follows $hidden/hosts.toml: edit that one.
$body"
  if exists "$folder/hosts.toml"; then
    is_generated "$folder/hosts.toml" "$OWN_FILE" && test "$text" != "$(cat "$folder/hosts.toml")" || exit 0
  fi
  # Its headers may hold credentials.
  umask 077
  printf '%s\n' "$text" | replace "$folder/hosts.toml"
)

is_worth_a_link() {
  case ${1##*/} in
    operatorless_*) false ;;
    *.crt) test -L "$1" || { test -f "$1" && { test ! -r "$1" || is_certificate "$1"; }; } ;;
    *) test -L "$1" || test -f "$1" ;;
  esac
}

# Links, so that no key is ever read or copied.
carry_files() (
  for file in "$host$hidden"/*.key "$host$hidden"/*.cert "$host$hidden"/*.crt; do
    link=$folder/$own_prefix${file##*/}
    if is_worth_a_link "$file" && ! exists "$link"; then
      ln -s "${file#"$host"}" "$link" && echo "linked ${link#"$host"}" >&2 || exit
    fi
  done
)

# drop_links FOLDER HIDDEN: those that do not lead to a file of HIDDEN, which may be empty.
drop_links() (
  for link in "$1/$own_prefix"*; do
    test -L "$link" || continue
    target=$2/${link#"$1/$own_prefix"}
    if test -z "$2" || test "$(readlink "$link")" != "$target" || ! is_worth_a_link "$host$target"; then
      remove "$link"
    fi
  done
)

drop_hosts() {
  ! is_generated "$1/hosts.toml" "$OWN_FILE" || remove "$1/hosts.toml"
}

drop_carried() {
  drop_hosts "$1"
  drop_links "$1" ""
}

can_carry_over() {
  test -z "$hidden" && return
  test -r "$host$hidden" || return
  ! exists "$host$hidden/hosts.toml" || { test -r "$host$hidden/hosts.toml" && command -v awk >/dev/null; }
}

carry_over() {
  if test -z "$hidden"; then
    drop_carried "$folder"
  elif test -s "$host$hidden/hosts.toml"; then
    carry_hosts && drop_links "$folder" ""
  else
    drop_links "$folder" "$hidden"
    carry_files && drop_hosts "$folder"
  fi
}

install_certificate() {
  cmp -s "$source" "$1/$OWN_FILE" || replace "$1/$OWN_FILE" <"$source"
}

check_hosts() {
  if test -s "$1/hosts.toml" && ! is_generated "$1/hosts.toml" 'operatorless_*' &&
    ! grep -v '^[[:space:]]*#' "$1/hosts.toml" 2>/dev/null | grep -q -F "$OWN_FILE"; then
    warn "containerd ignores our CA in ${1#"$host"}; add $OWN_FILE under ca in the hosts.toml there"
  fi
}

# install_registry ROOT LATER_ROOT...
install_registry() {
  folder=$host$1/$registry
  hidden=$(folder_read_without_us "$@")
  case $hidden in
    "$1/$port_name")
      install_certificate "$host$hidden"
      check_hosts "$host$hidden"
      hidden=
      ;;
    "$1/$registry")
      check_hosts "$folder"
      hidden=
      ;;
  esac

  obstacle="which the pod cannot read: that needs awk, root as the owner, and no absolute link"
  if can_carry_over; then
    install_certificate "$folder"
    test ! -f "$folder/$OWN_FILE" || carry_over || echo "cannot carry $hidden over to $1/$registry"
  elif exists "$folder"; then
    # Taking the folder away would stop pulls that work today.
    install_certificate "$folder"
    warn "$1/$registry hides $hidden, $obstacle"
  else
    echo "$1/$registry would hide $hidden, $obstacle"
  fi
}

install_all() {
  for source in "$certificates"/*; do
    key=${source##*/}
    case $key in
      '*' | *.pem | *.crt) continue ;;
      *..*) registry=${key%..*}:${key##*..} port_name=${key%..*}_${key##*..}_ ;;
      *) registry=$key port_name= ;;
    esac
    if is_certificate "$source"; then
      install_registry "$@"
    else
      echo "the ConfigMap's $key is not a PEM certificate"
    fi
  done
}

# The CA goes last, because a hosts.toml that lists a missing file stops every pull.
withdraw() {
  drop_carried "$1"
  exists "$1/$OWN_FILE" && remove "$1/$OWN_FILE"
  rm -f "$1/.$OWN_FILE.draft"
  # A HOST_PORT_ folder is never one that we made.
  case $1 in *_) ;; *) rmdir "$1" 2>/dev/null ;; esac
}

has_own_files() {
  for file in "$1/$OWN_FILE" "$1/$own_prefix"*; do
    exists "$file" && return
  done
  is_generated "$1/hosts.toml" "$OWN_FILE"
}

remove_stale() {
  for folder in "$host$1"/*; do
    key=${folder##*/}
    case $key in
      *:*) key=${key%:*}..${key##*:} ;;
      *_*_) key=${key%_} && key=${key%_*}..${key##*_} ;;
    esac
    test ! -f "$certificates/$key" && has_own_files "$folder" && withdraw "$folder"
  done
}

converge() {
  while test $# -gt 0; do
    install_all "$@"
    remove_stale "$1"
    shift
  done
}

# The pod has no credentials. Its one way to the API, short of failing, is the message of a container that has ended.
publish_warnings() {
  cat "$state/warnings" >"$pod/dev/termination-log"
  test "$(cat "$state/warnings")" = "$(cat "$state/published" 2>/dev/null)" && return
  tee "$state/published" <"$state/warnings" >&2
  rm -f "$state/problems"
  exit 0
}

trap 'exit 0' TERM INT
umask 022
rm -f "$state/problems"
while :; do
  if is_delivered; then
    : >"$state/warnings"
    converge "$@" >"$state/draft"
    publish_warnings
  else
    echo "the ConfigMap on this node is not the one that the DaemonSet was made for" >"$state/draft"
  fi
  mv -f "$state/draft" "$state/problems"

  if test -s "$state/problems"; then
    pause=2
  elif test -n "${WITHDRAW:-}"; then
    # Done for good: another pass could remove what a successor has just written.
    while :; do sleep 3600 & wait $!; done
  else
    pause=10
  fi
  sleep "$pause" & wait $!
done
