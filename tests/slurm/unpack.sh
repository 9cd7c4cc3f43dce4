#!/bin/sh
# Unpacks Debian's SLURM, and the libraries that this machine lacks, into a new folder.
# Nothing is installed, so no package's script runs, and no user is added or daemon started.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$scratch/cache/archives/partial" "$scratch/root/usr"
chmod 755 "$scratch"
apt() {
    apt-get -qq -o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch/cache" \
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
for daemon in slurmctld slurmd slurmstepd; do
    [ -e "$scratch/root/usr/sbin/$daemon" ] || ln -s "$daemon-wlm" "$scratch/root/usr/sbin/$daemon"
done
mkdir -p "$(dirname "$1")"
mv -T "$scratch/root" "$1"
