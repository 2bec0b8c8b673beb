package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/watchdog"
)

// A setter reads a flag's value into a variable.
type setter = func(string) error

func text(p *string) setter {
	return func(s string) error {
		*p = s
		return nil
	}
}

// once is for a flag whose repetition would silently change what is acted on.
func once(p *string) setter {
	return func(s string) error {
		if *p != "" {
			return fmt.Errorf("given twice, as %q and %q", *p, s)
		}
		*p = s
		return nil
	}
}

func path(p *string) setter {
	return func(s string) (err error) {
		*p, err = expandHome(s)
		return err
	}
}

// repeated appends each value, as read by one.
func repeated(p *[]string, one func(*string) setter) setter {
	return func(s string) error {
		*p = append(*p, "")
		return one(&(*p)[len(*p)-1])(s)
	}
}

func oneOf(p *string, choices ...string) setter {
	return func(s string) error {
		if !slices.Contains(choices, s) {
			return fmt.Errorf("%q is not one of %s", s, strings.Join(choices, ", "))
		}
		*p = s
		return nil
	}
}

func atLeast[T int | int64](least T, p *T) setter {
	return func(s string) error {
		n, err := strconv.ParseInt(s, 10, 64)
		*p = T(n)
		if err != nil || int64(*p) != n || *p < least {
			return fmt.Errorf("%q is not a whole number of %d or more", s, least)
		}
		return nil
	}
}

func permissions(p *fs.FileMode) setter {
	return func(s string) error {
		n, err := strconv.ParseUint(s, 8, 9)
		*p = fs.FileMode(n)
		if err != nil || n == 0 {
			return fmt.Errorf("%q is not an octal mode from 1 to 777", s)
		}
		return nil
	}
}

func limit(p *time.Duration) setter {
	return func(s string) (err error) {
		if s == "never" {
			*p = watchdog.Never
			return nil
		}
		if *p, err = time.ParseDuration(s); err != nil {
			return fmt.Errorf("%q is not a duration such as 30s, 1h30m or never", s)
		} else if *p < 0 {
			return fmt.Errorf("%s is negative", s)
		}
		return nil
	}
}

// expandHome replaces a leading ~, which shells leave alone in --flag=~/file.
func expandHome(name string) (string, error) {
	rest, ok := strings.CutPrefix(name, "~")
	if !ok || rest != "" && !os.IsPathSeparator(rest[0]) {
		return name, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, rest), err
}
