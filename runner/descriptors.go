package runner

const (
	// descriptorReserve is left to the rest of the program.
	descriptorReserve = 32
	// A connection takes one descriptor, or four with a ProxyCommand.
	descriptorsPerConn = 4
	// A host in flight may also hold the pipes of a local command, and a file.
	descriptorsPerHost = 8
)

// hostsThatFit returns how many hosts the descriptor limit has room for.
func hostsThatFit(each int) int { return max(1, (descriptorLimit()-descriptorReserve)/each) }
