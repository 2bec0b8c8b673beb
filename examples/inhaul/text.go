package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// oneLine makes any text safe to print within a line.
func oneLine(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(runner.Printable(text), "\n", `\n`), "\t", `\t`)
}

// clip shortens text to width characters.
func clip(text string, width int) string {
	if utf8.RuneCountInString(text) <= width {
		return text
	}
	if width < 1 {
		return ""
	}
	return string([]rune(text)[:width-1]) + "…"
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// brief rounds d to what a person cares about.
func brief(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return d.Round(100 * time.Microsecond).String()
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func byteSize[N int64 | uint64](n N) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// explain returns err's message for a reader who knows the host, and has flags
// where a program has options.
func explain(err error) string {
	e, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return oneLine(err.Error())
	}
	text := oneLine(strings.TrimPrefix(err.Error(), oneLine(e.Host)+": "))
	if e.Kind == transport.ErrExit {
		return text // the rest is the command's own words
	}
	return inFlags(text)
}

// reason returns the cause of err alone, without the step or the outcome.
func reason(err error) string {
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Err != nil {
		err = e.Err
	}
	return inFlags(oneLine(err.Error()))
}
