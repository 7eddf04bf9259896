# Fetches the pilot, and Node if this machine has no suitable one, into a cache, and starts the pilot.
# The start script runs this, and has defined mig_fetch. The server has put the two digests above.

fail() {
  echo "mig: $*" >&2
  exit 1
}

# Another user's folder could hold anything.
is_ours() {
  (umask 077 && mkdir -p "$1") 2>/dev/null && [ -O "$1" ] && [ -w "$1" ] && [ ! -L "$1" ]
}

is_suitable() {
  "$1" -e 'const [major, minor] = process.versions.node.split(".").map(Number);
    process.exit(process.arch === "x64" && (major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19)) ? 0 : 1)' 2>/dev/null
}

# provide NAME DIGEST makes the folder $cache/DIGEST. Many nodes may do so at once, on a shared file system.
provide() {
  [ -d "$cache/$2" ] && return
  read -r unique </proc/sys/kernel/random/uuid
  staging=$cache/partial-$unique
  mkdir "$staging" || fail "cannot write in $cache. Set MIG_PILOT_CACHE to another folder"
  if ! mig_fetch "files/$1" >"$staging/$1" || [ "$(sha256sum <"$staging/$1")" != "$2  -" ]; then
    rm -rf "$staging"
    fail "$1 did not arrive whole from $MIG_URL"
  fi
  case $1 in
    *.tar) tar -xf "$staging/$1" -C "$staging" && rm "$staging/$1" ;;
    *) chmod +x "$staging/$1" ;;
  esac && mv "$staging" "$cache/$2"
  # If another node came first, ours is now inside its folder.
  rm -rf "$staging" "${cache:?}/$2/partial-$unique"
  [ -d "$cache/$2" ] || fail "cannot unpack $1 in $cache. Set MIG_PILOT_CACHE to another folder"
}

cache=${MIG_PILOT_CACHE:-${XDG_CACHE_HOME:-${HOME:-/nonexistent}/.cache}/mig/pilot}
is_ours "$cache" || cache=${TMPDIR:-/tmp}/mig-pilot-cache-$(id -u)
is_ours "$cache" || fail "found no folder for the pilot's files. Set MIG_PILOT_CACHE to one"

provide pilot.tar "$pilot_digest"
node=node
if ! is_suitable "$node"; then
  provide node "$node_digest"
  node=$cache/$node_digest/node
  is_suitable "$node" || fail "the server's Node does not run here: $("$node" --version 2>&1). Put Node 20.19 or later on the PATH"
fi

export MIG_URL MIG_CA MIG_RESOURCE_TOKEN
exec "$node" "$cache/$pilot_digest/pilot.mjs" "$@"
