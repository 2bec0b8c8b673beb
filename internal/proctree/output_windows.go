package proctree

import (
	"os"
	"sync"
	"time"
)

// stopReading gives the readers a moment to reach the end: pipes here take no deadline.
func stopReading(pipes Pipes, readers *sync.WaitGroup) {
	timer := time.AfterFunc(outputGrace, pipes.Close)
	defer timer.Stop()
	readers.Wait()
}

func drain(*capture, *os.File) {}
