// Package sim is a test: it drives the real runner, pool and watchdog, in fake
// time, with random operations, faults, cancels and misbehaving callers, and checks
// the five promises against what the hosts, the driver and the caller's own streams
// saw.
//
//	go test ./internal/testing/sim -run Promises -v -sim.ops=100000
//	go test ./internal/testing/sim -run Promises -sim.seed=42 -sim.ops=1 -count=100
//
// A run is a series of episodes, each with a Client and a fleet of its own, and
// with the seed that follows the one before. A failure prints its episode's seed.
// The seed fixes what is done and when; the order of things that happen in the same
// instant, and the runner's jitter, stay free, so a replay may take several tries.
package sim
