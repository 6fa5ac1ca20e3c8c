#!/bin/sh
# destroy-clusters.sh SLIPWAY FOLDER DIR: if standard input closes before a line has come, the test
# has died. This then destroys the local clusters below FOLDER and the one that DIR had, and removes FOLDER.

slipway=$1 folder=$2 dir=$3
trap '' HUP INT TERM
read -r _ && exit

# A command of the test's may hold the directory's lock while it dies, so this tries for a minute.
destroy() {
  for _ in $(seq 120); do
    "$slipway" --dir "$1" destroy cluster </dev/null && return
    sleep 0.5
  done
  return 1
}

# Only local clusters are destroyed. Test hosts and emulated clouds die with the test.
find "$folder" -xdev -path '*/.slipway/local' -prune -print | while read -r found; do
  destroy "${found%/.slipway/local}"
done
losetup --list --noheadings --output NAME,BACK-FILE | while read -r device file; do
  case $file in "$folder"/*) losetup --detach "$device" ;; esac
done
rm -rf --one-file-system "$folder"
# A cluster whose directory the test had deleted is still registered in the cache.
[ -e "$dir" ] || destroy "$dir"
