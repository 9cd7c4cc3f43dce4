#!/bin/sh
# Unpacks Debian's SLURM, and the libraries that this machine lacks, into a new folder.
# Nothing is installed, so no package's script runs, and no user is added or daemon started.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$scratch/cache/archives/partial" "$scratch/root/usr"
chmod 755 "$scratch"
# Container images empty the machine's own cache after an update, which another apt may be filling.
echo '#clear APT::Update;' > "$scratch/apt.conf"
apt() {
    apt-get -qq -c "$scratch/apt.conf" -o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch/cache" \
        -o Debug::NoLocking=1 -o Acquire::Languages=none "$@"
}
# One unreachable repository fails the update, though another may have the packages.
apt update || true
# Another apt may be installing, so the state of this machine is read from a copy.
cp /var/lib/dpkg/status "$scratch/status"
apt -o Dir::State::status="$scratch/status" install --yes --download-only --reinstall --no-install-recommends \
    slurmctld slurmd slurm-client munge
for package in "$scratch"/cache/archives/*.deb; do
    dpkg-deb --extract "$package" "$scratch/root"
done
[ ! -d "$scratch/root/lib" ] || cp -a "$scratch/root/lib" "$scratch/root/usr/"
for daemon in slurmctld slurmd slurmstepd; do
    [ -e "$scratch/root/usr/sbin/$daemon" ] || ln -s "$daemon-wlm" "$scratch/root/usr/sbin/$daemon"
done
mkdir -p "$(dirname "$1")"
mv -T "$scratch/root" "$1"
