// Package hostjob keeps jobs on any host that has a POSIX sh, by running the
// scripts in sh/ as ordinary commands. It also holds what every keeper of jobs has
// to agree on. docs/jobs.md describes the records.
//
// Each request is one script, which reports records as they are; what they mean is
// decided here. Starting a job leaves sh/wrapper.sh behind, which shares nothing
// with the session that started it. The job's command and environment reach it on
// stdin, and so are in no file and in no argument list of ours.
//
// # Lines from a script
//
//	job ID                   what follows is about this job
//	state S                  its wrapper is alive, dead, of an earlier boot (rebooted), or has ended
//	claim L, outcome L, facts L   one line of that file
//	size OUT ERR             of the logs, while there is no outcome
//	gone, removed            the record was removed: meanwhile, or as asked
//	send                     the launcher is ready for the job, on stdin
//	wrapper created SID PID  the job was started; the sessions of the wrapper and the job
//	wrapper refused SID      another wrapper was first, or there is no room
//	wrapper short SID        the job did not arrive whole
//	wrapper                  it did not start, or was killed before it answered
//	may-have-run             the job of this start has run, or that cannot be ruled out
//	ends-at-logout           logind will kill the job that is being started
//	just-ended               the job has only just ended
//	orphans PID…             what outlived KILL, of a job whose wrapper is dead
//	now SECONDS, boot ID     the host's clock and boot id
//	heartbeat                the host is still working on the request
//	error CODE TEXT          the request has failed
//	done                     the script has reached its end
//
// A piece of a log comes between the markers "data LOG N", which gives its length, and "end".
package hostjob
