#!/bin/sh
# Runs as root on an OpenShift machine, and prints its logs: each file after a line with the mark.
# It writes nothing there, so it works on a full disk. A tool that is absent is passed over.
mark=$1 role=$2
export LC_ALL=C SYSTEMD_COLORS=0 PATH="$PATH:/usr/sbin:/sbin"

# put top|own NAME COMMAND...
put() {
  command -v "$3" >/dev/null || return 0
  echo "$mark $1 $2"
  shift 2
  timeout 20 "$@" 2>&1 | tail -c 16777216
}

put_files() { # top|own NAME FOLDER
  [ -d "$3" ] || return 0
  find -L "$3" -type f -size -16384k ! -name '*secret*' ! -name '*kubeconfig*' ! -name '*.key' \
    ! -name '*.ign' ! -name '*.gz' ! -path '*/auth/*' ! -path '*/.kube/*' 2>/dev/null |
    while read -r file; do
      grep -qI . "$file" && put "$1" "$2/${file#"$3"/}" cat "$file"
    done
}

units() {
  put top failed-units.txt systemctl list-units --state=failed --no-pager
  timeout 20 systemctl list-units --state=failed --plain --no-legend 2>/dev/null | while read -r unit _; do
    put top "unit-status/$unit.txt" systemctl status --full --no-pager -- "$unit"
    put top "unit-status/$unit.log" journalctl --no-pager --quiet --unit="$unit"
  done
  for unit in "$@"; do
    if [ -n "$(timeout 20 journalctl --boot --quiet --lines=1 --unit="$unit" 2>/dev/null)" ]; then
      put own "journals/$unit.log" journalctl --boot --no-pager --output=short --unit="$unit"
    fi
  done
  put own journals/journal.log journalctl --no-pager --output=short --lines=100000
}

machine() {
  put own network/ip-addr.txt ip addr
  put own network/ip-route.txt ip route
  put own network/ip6-route.txt ip -6 route
  put own network/hostname.txt uname -n
  put own network/netstat.txt ss -lntup
  put own network/resolv.conf cat /etc/resolv.conf
  put own disk.txt df -k / /var
  put own rpm-ostree/status rpm-ostree status
}

containers() {
  timeout 20 crictl ps --all --quiet 2>/dev/null | head -n 300 | while read -r id; do
    about=$(timeout 20 crictl ps --all --verbose --id "$id" 2>/dev/null)
    name=$(echo "$about" | sed -n 's/^Name: //p' | head -n 1)
    namespace=$(echo "$about" | sed -n 's/^[[:space:]]*io.kubernetes.pod.namespace -> //p' | head -n 1)
    # A master may run users' workloads, whose logs and variables hold secrets of any form.
    case $role/$namespace in
      bootstrap/* | */kube-system | */openshift-* | */) ;;
      *) continue ;;
    esac
    put own "containers/$name-$id.log" crictl logs --tail=20000 "$id" </dev/null
    put own "containers/$name-$id.inspect" crictl inspect "$id" </dev/null
  done
  timeout 20 podman ps --all --format '{{.ID}} {{.Names}}' 2>/dev/null | head -n 300 | while read -r id name; do
    put own "pods/$name-$id.log" podman logs --tail=20000 "$id" </dev/null
    put own "pods/$name-$id.inspect" podman inspect "$id" </dev/null
  done
}

# The most telling come first, in case the host falls silent.
main() {
  if [ "$role" = bootstrap ]; then
    put_files own services /var/log/openshift
    units release-image node-image-pull bootkube kubelet crio crio-configure approve-csr progress \
      ironic ironic-dnsmasq ironic-httpd image-customization master-bmh-update
    machine
    put_files own containers/bootstrap-control-plane /var/log/bootstrap-control-plane
    containers
    put_files top rendered-assets/openshift /var/opt/openshift
  else
    units kubelet crio machine-config-daemon-firstboot machine-config-daemon-pull nodeip-configuration \
      ovs-configuration openshift-azure-routes openshift-gcp-routes pivot
    machine
    containers
  fi
  echo "$mark end"
}

# The shell reads this script from its input, which no tool may take a part of.
main </dev/null
