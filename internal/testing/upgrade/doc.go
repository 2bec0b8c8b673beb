// Package upgrade holds tests in which the released inhaul tool leaves a running
// job or an unfinished journal, and today's code takes it over. They build that
// tool from the commit that api/RELEASE names, so they need the git history.
package upgrade
