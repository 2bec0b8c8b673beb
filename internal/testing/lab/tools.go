package lab

import (
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Paths inside a host, which the scripts name too.
const (
	strictDir = labDir + "/strict"  // the programs that strict.sh stands before
	psHelper  = labDir + "/nsenter" // setuid root, for ps.sh
)

//go:embed ps.sh
var portablePs string

//go:embed strict.sh
var strictWrapper string

// installTools makes the host's utilities what the options say.
func (im *image) installTools(o Options) {
	for _, name := range o.Hide {
		im.hide(name)
	}
	if o.Processes != WithProc {
		im.hide("ps")
		im.hide("setsid")
	}
	if o.Tools != GNU {
		im.linkApplets(o.Tools)
	}
	if o.Processes == PsOnly {
		im.installPortablePs()
	}
	if o.StrictTools {
		im.mkdir(strictDir, 0o755, 0)
		for _, name := range []string{"head", "sleep"} {
			im.move(name, strictDir)
			im.write("/usr/bin/"+name, strictWrapper, 0o755, 0)
		}
	}
}

// hide moves a program to where only the lab's own commands find it.
func (im *image) hide(name string) {
	im.mkdir(hiddenDir, 0o700, 0)
	im.move(name, hiddenDir)
}

// move takes a program out of the search path, and puts it in another directory.
func (im *image) move(name, to string) {
	for dir := range strings.SplitSeq(systemPath, ":") {
		err := im.root.Rename(relative(dir+"/"+name), relative(to+"/"+name))
		if !errors.Is(err, fs.ErrNotExist) {
			im.keep(err)
		}
	}
}

// linkApplets replaces each program that busybox or toybox has with a link to it.
func (im *image) linkApplets(tools Tools) {
	program, names, err := tools.applets()
	im.keep(err)
	// Options.BinSh chooses sh, and the others work only when they are setuid.
	kept := []string{"sh", "ash", "su", "passwd", "mount", "umount"}
	for _, name := range names {
		for _, file := range []string{"/usr/bin/" + name, "/bin/" + name} {
			if _, err := im.root.Lstat(relative(file)); err == nil && !slices.Contains(kept, name) {
				im.symlink(program, file)
			}
		}
	}
}

// applets returns the path of busybox or toybox, and the programs that it has.
func (t Tools) applets() (program string, names []string, err error) {
	if program, err = findProgram(systemPath, t.String()); err != nil {
		return "", nil, err
	}
	list := exec.Command(program)
	if t == Busybox {
		list = exec.Command(program, "--list")
	}
	out, err := list.Output()
	if err != nil {
		return "", nil, fmt.Errorf("lab: list the programs of %s: %w", t, err)
	}
	return program, strings.Fields(string(out)), nil
}

func (im *image) installPortablePs() {
	file, err := findProgram(systemPath, "nsenter")
	im.keep(err)
	nsenter, err := os.ReadFile(file)
	im.keep(err)
	im.write(psHelper, string(nsenter), 0o755, 0)
	im.keep(im.root.Chmod(relative(psHelper), 0o755|fs.ModeSetuid))
	im.write("/usr/bin/ps", portablePs, 0o755, 0)
}
