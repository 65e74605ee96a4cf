# shellcheck shell=sh
# What Boatyard does on a k3s host, as root. A step sends this text on stdin, then sets UNIT and calls functions.
set -eu
echo started
export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin"
BIN=/usr/local/bin/k3s
ETC=/etc/rancher/k3s
DATA=/var/lib/rancher/k3s
NOTES=/etc/rancher/boatyard

refuse() {
  printf '%s\n' "$*" >&2
  exit 3
}

look() {
  [ -d /run/systemd/system ] || refuse "it does not run systemd, which Boatyard needs for k3s. Use a Linux that does."
  for sign in "$ETC/config.yaml" "$DATA/server/db" "$DATA/agent/kubelet.kubeconfig" /etc/systemd/system/k3s*.service \
    /var/lib/rancher/rke2 /etc/kubernetes/kubelet.conf /var/snap/microk8s /var/lib/k0s /var/lib/kubelet/pods/*; do
    [ ! -e "$sign" ] || echo "occupied=$sign"
  done
  ! grep -qs kubepods /proc/[0-9]*/cgroup || echo "occupied=running pods"
  echo "owner=$(cat "$NOTES/owner" 2>/dev/null)"
  echo "boot=$(cat /proc/sys/kernel/random/boot_id)"
  echo "version=$("$BIN" --version 2>/dev/null | awk 'NR == 1 {print $3}')"
  echo "state=$(systemctl is-active "$UNIT")"
  echo "stamp=$(cat /run/boatyard.stamp 2>/dev/null)"
  echo "etcd=$(ls -d "$DATA/server/db/etcd/member/wal" 2>/dev/null)"
  echo "mounted=$(awk '{printf "%s ", $2}' /proc/self/mounts | grep -o '/var/mnt/[^ ]*' | tr '\n' ' ')"
  echo "complaint=$(journalctl -q -b -u "$UNIT" -n 200 -o cat | grep -E 'level=(error|fatal)|^Error' | tail -n 1)"
}

first_boot() {
  echo "cloud-init=$(cloud-init status 2>/dev/null | sed -n 's/^status: //p')"
}

# ADDRESS
card() {
  link=$(ip -o address show to "$1" | awk 'NR == 1 {print $2}')
  [ -n "$link" ] || refuse "it has no network card with the address $1. Give its own address."
  echo "mac=$(ip -o link show "$link" | sed -n 's|.*link/ether \([^ ]*\).*|\1|p')"
}

# DEVICE. Succeeds if the disk is blank, and fails if it is a data disk of ours.
blank() {
  [ -b "$1" ] || refuse "it has no disk $1. Pick one of its disks: $(lsblk -dnpo NAME,SIZE,MODEL | tr '\n' ';')"
  holds=$(blkid -p -o export "$1") && status=0 || status=$?
  [ "$status" != 2 ] || return 0
  printf '%s\n' "$holds" | grep -qx LABEL=boatyard ||
    refuse "$1 is not blank, so it was left alone. Name another disk, or wipe this one yourself with wipefs."
  return 1
}

# DEVICE [MOUNTPOINT]. Once a disk is in fstab its path no longer counts, as Linux may give that to another.
check_disk() {
  grep -q " ${2:-none} .*x-boatyard" /etc/fstab || blank "$1" || true
}

# DEVICE MOUNTPOINT
mount_disk() {
  mkdir -p "$2"
  if grep -q " $2 .*x-boatyard" /etc/fstab; then
    mountpoint -q "$2" || mount "$2"
    return
  fi
  if blank "$1"; then mkfs.ext4 -q -L boatyard "$1"; fi
  mountpoint -q "$2" || mount "$1" "$2"
  uuid=$(blkid -p -s UUID -o value "$1")
  printf '\nUUID=%s %s ext4 defaults,nofail,x-systemd.growfs,x-boatyard 0 2\n' "$uuid" "$2" >>/etc/fstab
}

# URL FILE. The URL may hold a login, so it is no argument of curl's.
fetch() {
  status=$(printf 'url = "%s"\n' "$1" |
    curl --config - -gfsSL --connect-timeout 15 --speed-time 60 -w '%{http_code}' -o "$2") && return
  case $status in
    404) refuse "${1##*/} is not there. Check k3s.version and k3s.downloadUrl." ;;
    401 | 403) refuse "the download of ${1##*/} is forbidden. Check the login in k3s.downloadUrl." ;;
  esac
  exit 1
}

# URL of a release's folder. Leaves the binary beside the one in use.
download() {
  command -v curl >/dev/null || refuse "it has no curl to download k3s with. Install it."
  case $(uname -m) in
    x86_64) file=k3s list=amd64 ;;
    aarch64) file=k3s-arm64 list=arm64 ;;
    *) file=k3s-armhf list=arm ;;
  esac
  folder=$(mktemp -dp /var/tmp)
  trap 'rm -rf "$folder"' EXIT
  fetch "$1/sha256sum-$list.txt" "$folder/sums"
  wanted=$(tr -d '\r*' <"$folder/sums" | awk -v file="$file" '$2 == file {print tolower($1)}')
  [ "$(sha256sum "$BIN.new" 2>/dev/null | cut -d' ' -f1)" != "${wanted:-none}" ] || return 0
  fetch "$1/$file" "$folder/k3s"
  [ "$(sha256sum "$folder/k3s" | cut -d' ' -f1)" = "$wanted" ] ||
    refuse "the checksum of $file is not the one in sha256sum-$list.txt, so it was not installed. Mend k3s.downloadUrl."
  install -D -m 755 "$folder/k3s" "$BIN.new"
}

switch_binary() {
  mv "$BIN.new" "$BIN"
}

# PATH MODE BASE64
put() {
  mkdir -p "${1%/*}"
  (umask 077 && printf %s "$3" | base64 -d >"$1.new")
  chmod "$2" "$1.new"
  if cmp -s "$1.new" "$1"; then rm "$1.new"; else sync "$1.new" && mv "$1.new" "$1"; fi
}

# PATH... Removes the files that were ours last time and are not now.
keep_only() {
  touch "$NOTES/files"
  printf '%s\n' "$@" >"$NOTES/files.new"
  grep -vxFf "$NOTES/files.new" "$NOTES/files" | while read -r path; do rm -f "$path"; done
  mv "$NOTES/files.new" "$NOTES/files"
}

# USER KEYS HASH. Keys that others put there stay.
authorize() {
  file=$(getent passwd "$1" | cut -d: -f6)/.ssh/authorized_keys
  touch "$NOTES/keys"
  printf '%s\n' "$2" | awk '{print $2}' | cat - "$NOTES/keys" >"$NOTES/keys.new"
  cp -p "$file" "$file.new"
  { grep -vFf "$NOTES/keys.new" "$file" || true; printf '%s\n' "$2"; } >"$file.new"
  sync "$file.new" && mv "$file.new" "$file"
  printf '%s\n' "$2" | awk '{print $2}' >"$NOTES/keys"
  rm "$NOTES/keys.new"
  printf '%s:%s\n' "$1" "$3" | chpasswd -e
  systemctl try-reload-or-restart systemd-resolved 2>/dev/null || true
}

# VERB. Never blocks, as k3s only counts as started once it has joined.
service() {
  systemctl daemon-reload
  systemctl -q enable "$UNIT"
  systemctl --no-block "$1" "$UNIT"
}

restart_host() {
  systemd-run -q --on-active=1 --timer-property=AccuracySec=1s systemctl reboot
}

# A server that is removed from etcd exits, and would join again as a new member.
stay_down() {
  sed -i 's/^Restart=.*/Restart=no/' "/etc/systemd/system/$UNIT.service"
  systemctl -q disable "$UNIT"
  systemctl daemon-reload
}

# FOLDER. Pods' volumes are mounted in there, and their contents are not the cluster's to erase.
empty() {
  mounts_in "$1" | sort -r | while read -r path; do umount -l "$path" || true; done
  [ -z "$(mounts_in "$1")" ] || refuse "$(mounts_in "$1" | head -n 1) cannot be unmounted, so $1 was not erased."
  find "$1" -xdev -mindepth 1 -delete
}

mounts_in() {
  awk -v folder="$1/" '{gsub(/\\040/, " ", $2)} index($2, folder) == 1 {print $2}' /proc/self/mounts
}

erase() {
  [ ! -e "/etc/systemd/system/$UNIT.service" ] || systemctl -q disable --now "$UNIT"
  # Pods outlive k3s, and so would the VIP.
  grep -ls -e kubepods -e "/$UNIT.service" /proc/[0-9]*/cgroup | cut -d/ -f3 | xargs -r kill -9 || true
  [ ! -s "$NOTES/vip" ] || ip address flush to "$(cat "$NOTES/vip")"
  for link in cni0 flannel.1 flannel-v6.1 flannel-wg flannel-wg-v6 kube-ipvs0 cilium_host cilium_net cilium_vxlan; do
    ip link delete "$link" 2>/dev/null || true
  done
  for tables in iptables ip6tables; do
    if rules=$("$tables-save" 2>/dev/null); then
      printf '%s\n' "$rules" | grep -viE 'KUBE-|CNI-|flannel|cilium' | "$tables-restore" || true
    fi
  done
  for folder in /run/netns/cni-*; do umount "$folder" 2>/dev/null || true; done
  for folder in /run/k3s /run/flannel /var/lib/kubelet "$DATA" /etc/rancher/node; do
    [ ! -d "$folder" ] || empty "$(readlink -f "$folder")"
  done
  awk '/x-boatyard/ {print $2}' /etc/fstab | while read -r path; do umount -l "$path" || true; done
  sed -i /x-boatyard/d /etc/fstab
  keep_only none
  rm -f "$BIN" "$BIN.new" "$ETC/k3s.yaml" "$ETC/config.yaml.d/zz-found.yaml" /run/boatyard.stamp
  systemctl daemon-reload
  rm -r "$NOTES"
}
