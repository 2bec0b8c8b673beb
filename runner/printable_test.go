package runner_test

import (
	"fmt"

	"github.com/inhaul/inhaul/runner"
)

func ExamplePrintable() {
	fmt.Print(runner.Printable("\x1b[2Jgrüß\r\n50%\r99%\xff\n"))
	// Output:
	// \x1b[2Jgrüß
	// 50%\r99%\xff
}
