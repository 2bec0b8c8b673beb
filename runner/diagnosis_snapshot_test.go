package runner_test

import "github.com/inhaul/inhaul/runner"

// activityOn returns what c is doing on a host, or the zero Activity.
func activityOn(c *runner.Client, host string) runner.Activity {
	for _, a := range c.Snapshot() {
		if a.Host == host {
			return a
		}
	}
	return runner.Activity{}
}
