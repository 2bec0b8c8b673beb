# shellcheck shell=sh
# Starts the containers that container.go names. Nothing is fetched: the image is made of
# this machine's busybox.

mkdir -p /tmp/jail
cd /tmp/jail || exit
busybox=$(command -v busybox)
mkdir -p bin etc dev proc root home/lab
mkdir -m 1777 tmp
for file in $(ldd "$busybox" | grep -o '/[^ ]*'); do
	mkdir -p ".${file%/*}"
	cp -L "$file" ".$file"
done
cp "$busybox" bin/busybox
grep -E '^(root|lab):' /etc/passwd | sed 's|[^:]*$|/bin/sh|' >etc/passwd
grep -E '^(root|lab):' /etc/group >etc/group
chown lab:lab home/lab

# start NAME ARG... starts a container from the directory as it is now.
start() {
	name=$1
	shift
	tar -c . | podman import --quiet - "$name" >/dev/null 2>&1
	podman run --detach --name "$name" --network none --cgroups=disabled --env PATH=/bin "localhost/$name" \
		busybox env INHAUL_LAB_OWN=1 "$@" >/dev/null
}

ln -s busybox bin/sleep
ln -s busybox bin/echo
start no-shell sleep 100000
for applet in $(busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
ln -s . usr
start box sh -c 'while :; do sleep 100000; done' # a shell, to reap orphans
podman create --name stopped --network none --cgroups=disabled localhost/box true >/dev/null

mount -t proc proc proc
mount --rbind /dev dev
