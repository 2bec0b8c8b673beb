# shellcheck shell=sh
# Makes a podman container and a chroot inside a host. Both have the host's own programs
# and home, so that the judge sees their files, and plain sh on the host is their sh too.

for root in /tmp/box /tmp/jail; do
	for dir in usr opt/soak home/lab etc proc dev; do mkdir -p "$root/$dir"; done
	mkdir -m 1777 "$root/tmp"
	cp -P /bin /sbin /lib /lib64 "$root"
	cp -R /etc/passwd /etc/group /etc/alternatives "$root/etc"
done
for dir in usr opt/soak home/lab proc dev; do mount --rbind "/$dir" "/tmp/jail/$dir"; done

# Process 1 is a shell, to reap orphans. It keeps the lab's mark, and so is not listed.
podman run --detach --name box --network none --cgroups=disabled --workdir /home/lab \
	--volume /usr:/usr --volume /opt/soak:/opt/soak --volume /home/lab:/home/lab --rootfs /tmp/box \
	env "INHAUL_LAB_OWN=$INHAUL_LAB_OWN" sh -c 'while :; do sleep 100000; done' >/dev/null
