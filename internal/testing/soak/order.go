package main

import (
	"crypto/sha256"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// controllerVariable, if set, makes a copy of this program a controller.
const controllerVariable = "INHAUL_SOAK_CONTROLLER"

// A verb is one call that a controller can make.
type verb string

const (
	doRun      verb = "run"
	doUpload   verb = "upload"
	doDownload verb = "download"
	doStart    verb = "job start"
	doFollow   verb = "job follow"
	doStop     verb = "job stop"
	doRemove   verb = "job remove"
	doRunJob   verb = "job run"
	doHandle   verb = "start"
	doLocked   verb = "run under a lock"
	doForward  verb = "forward"
	doDrop     verb = "drop identity"
	doMeasure  verb = "measure"
)

// closeSerial marks the report on Close, which the end of the orders asks for.
const closeSerial = -1

// An order goes to a controller's stdin.
type order struct {
	Serial        int
	Verb          verb
	Plan          plan
	Target        target
	Cancel        time.Duration // after which the context ends, if at all
	Local, Remote string
	Offset        transport.JobOffset
}

// A target is as much of a link as a controller needs. Its ssh_config has the rest.
type target struct {
	Name  string
	Route route
}

func (o order) host() inventory.Host {
	h := inventory.Host{Name: o.Target.Name, Become: inventory.Become{Method: o.Plan.Become, Password: inventory.NewSecret(lab.DefaultPassword)}}
	if o.Target.Route == local {
		h.Connection = inventory.Local
	}
	if o.Plan.Become == "runuser" { // which only root may use
		h.User = "root"
	}
	return completeHost(h, o.Plan.Identity, o.Target.Route)
}

// A report comes from a controller's stdout.
type report struct {
	Serial int
	Began  time.Time
	// The times count from Began, and are zero for what did not happen.
	Took, Canceled, FirstByte, LastByte time.Duration
	// Starved is how long the controller waited for a processor meanwhile.
	Starved time.Duration

	Err            string
	Kind           transport.Kind
	Effect         transport.Effect // Exited, if there is no error
	ExitCode       int
	Stdout, Stderr digest
	OutputOpen     bool
	Resumed        bool
	Job            transport.JobStatus
	Usage          usage

	unanswered bool // the controller died or hung, and nothing is known
}

func (r report) succeeded() bool { return r.Err == "" }

// exited reports whether the call claims to have the work's exit status.
func (r report) exited() bool { return r.succeeded() || r.Kind == transport.ErrExit }

// A digest stands for the bytes that a writer was given.
type digest struct {
	Size int
	Sum  [sha256.Size]byte
	Text []byte // all of a script's, and the start of any other
}

func (d digest) begins(whole []byte) bool {
	return d.Size == 0 || d.Size <= len(whole) && d.Sum == sha256.Sum256(whole[:d.Size])
}

func (d digest) is(whole []byte) bool { return d.Size == len(whole) && d.begins(whole) }

// usage is what a controller holds.
type usage struct {
	Goroutines, Descriptors int
	Heap                    uint64 // live bytes
	PeakGoroutines          int    // since it was last measured
}
