package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// enter gives the calling thread, which must be disposable, new namespaces and
// the host's root directory. The machine's own mounts are not affected.
func (r rootfs) enter() error {
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC); err != nil {
		return fmt.Errorf("%w: cannot create namespaces: %w", ErrUnavailable, err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	unix.Umask(0o022)
	top, err := r.mountOverlay()
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()

	im := &image{root: root}
	r.mountPrivate(im)
	if im.err == nil {
		r.prepare(im)
	}
	if im.err != nil {
		return im.err
	}
	if err := unix.Chdir(top); err != nil {
		return fmt.Errorf("enter %s: %w", top, err)
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"), unix.Sethostname([]byte("lab")))
}

// mountOverlay mounts a copy-on-write view of / and returns where it is.
func (r rootfs) mountOverlay() (string, error) {
	// Relative names keep any comma or colon in r.dir out of the options.
	if err := unix.Chdir(r.dir); err != nil {
		return "", err
	}
	// "volatile" saves a sync of the whole disk at each unmount, but leaves a
	// mark in the work directory that forbids the next mount.
	err := errors.Join(os.RemoveAll("work"), os.Mkdir("work", 0o755), os.MkdirAll("top", 0o755), os.MkdirAll("upper", 0o755))
	if err != nil {
		return "", err
	}
	const options = "lowerdir=/,upperdir=upper,workdir=work,index=off,volatile"
	top := filepath.Join(r.dir, "top")
	if err := unix.Mount("overlay", top, "overlay", 0, options); err != nil {
		return "", fmt.Errorf("%w: cannot mount an overlay (it needs Linux 5.13, and TMPDIR on a plain file system): %w", ErrUnavailable, err)
	}
	return top, nil
}

// mountPrivate mounts the directories that show nothing of the machine's.
func (r rootfs) mountPrivate(im *image) {
	mount := func(source, target, fstype string, flags uintptr, data string) {
		if _, err := im.root.Stat(relative(target)); err != nil {
			im.mkdir(target, 0o755, 0)
		}
		if im.err != nil {
			return
		}
		if err := unix.Mount(source, im.root.Name()+target, fstype, flags, data); err != nil {
			im.keep(fmt.Errorf("mount %s: %w", target, err))
		}
	}
	// These bypass the overlay, so that locks and inode numbers are the usual ones.
	for name, mode := range map[string]fs.FileMode{"/home": 0o755, "/root": 0o700, "/tmp": 0o777 | fs.ModeSticky} {
		im.keep(os.MkdirAll(r.dir+name, 0o700))
		im.keep(os.Chmod(r.dir+name, mode))
		mount(r.dir+name, name, "", unix.MS_BIND, "")
	}
	for _, name := range []string{"/run", "/dev", "/etc/ssh"} {
		mount("tmpfs", name, "tmpfs", 0, "mode=755")
	}
	mount("tmpfs", "/dev/shm", "tmpfs", 0, "mode=1777")
	mount("devpts", "/dev/pts", "devpts", 0, "newinstance,ptmxmode=666,mode=620,gid=5")
	for target, source := range r.shared {
		if info, err := os.Stat(source); err != nil {
			continue
		} else if !info.IsDir() {
			im.write(target, "", 0o755, 0)
		}
		mount(source, target, "", unix.MS_BIND, "")
		mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	}
	if im.err == nil {
		makeDevices(im)
	}
	im.mkdir("/run/sshd", 0o755, 0)
	im.mkdir("/run/lock", 0o777|fs.ModeSticky, 0)
	im.mkdir("/var/empty", 0o755, 0)
	im.mkdir(privateDir+"/proc", 0o755, 0)
	im.mkdir(privateDir, 0o700, 0)
}

func makeDevices(im *image) {
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9},
		"tty": {5, 0}, "ptmx": {5, 2}, "fuse": {10, 229},
	} {
		im.keep(unix.Mknod(im.root.Name()+"/dev/"+name, unix.S_IFCHR, int(unix.Mkdev(number[0], number[1]))))
		im.keep(im.root.Chmod("dev/"+name, 0o666))
	}
	im.symlink("/proc/self/fd", "/dev/fd")
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		im.symlink(fmt.Sprint("/proc/self/fd/", fd), "/dev/"+name)
	}
}
