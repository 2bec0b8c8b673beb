// Package temporalrunner runs a command across a fleet from many machines, on
// Temporal: for networks that no one machine reaches, and for runs that outlast the
// programs that drive them.
//
// Each zone has workers of its own, which hold the credentials:
//
//	w := worker.New(c, temporalrunner.TaskQueue("eu"), worker.Options{WorkerStopTimeout: 15 * time.Second})
//	err := temporalrunner.Register(w, temporalrunner.Config{Runner: r, Inventory: inv})
//
// Any program that reaches Temporal starts a run:
//
//	run, err := temporalrunner.Start(ctx, c, temporalrunner.Request{
//		Inventory: inv, Pattern: "web", ZoneVar: "zone",
//		Work: temporalrunner.Work{Command: runner.Shell("apt-get -y upgrade")},
//	})
//	for res, err := range run.Results(ctx, nil) { … }
//
// The command runs on each host as a [runner.Job] whose id comes from the run and the
// host, so whichever worker takes a host over attaches to it. Stopping a worker
// leaves its jobs running; [Handle.Cancel] stops them.
//
// In place of a command, a run can upload a file or a tree that the workers have: see
// [Work].Upload and [Config].Files.
//
// Temporal's history holds the command or the upload's settings, the hosts' names and
// identities, and the kind, phase, effect and exit code of each result. Output, changes
// and error messages go to a [Sink].
package temporalrunner
