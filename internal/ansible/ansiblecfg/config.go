package ansiblecfg

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// A Config is the settings of a file and of the environment, which wins.
type Config struct {
	// Settings holds those that are set, by name.
	Settings map[string]Setting
	// Warnings describes settings that have no effect, or look mistaken.
	Warnings []string
	// Origins names the file, unless it sets nothing, and the ANSIBLE_ variables that were used.
	Origins []string
}

// A Setting is one option's value, and where that came from.
type Setting struct {
	// Text is the value without its quotes. A boolean is "true" or "false".
	Text string
	// Items is the value of a list.
	Items []string
	// Origin is "FILE:LINE: key", or the name of an environment variable.
	Origin string
	// InFile says that the value is the file's, and not the environment's.
	InFile bool
}

// A Source is what a Config is read from.
type Source struct {
	// Name and Text are those of the file. Both are empty if there is none.
	Name, Text string
	// LookupEnv reads the environment.
	LookupEnv func(name string) (value string, ok bool)
	// ResolvePath returns the file that a path in a setting stands for.
	ResolvePath func(path string, inFile bool) (string, error)
}

// Read returns the settings of src. An error in the file is a [*vardata.Error].
func Read(src Source) (*Config, error) {
	f, err := parse(src.Text)
	if err != nil {
		return nil, err
	}
	r := reader{Source: src, file: f, Config: &Config{Settings: map[string]Setting{}}}
	if len(f.entries) > 0 {
		r.Origins = []string{src.Name}
	}
	for _, o := range options {
		if err := r.read(o); err != nil {
			return nil, err
		}
	}
	for _, o := range unsupported {
		s, _, ok := r.find(o.keys, o.env)
		if value := strings.ToLower(unquote(s.Text)); ok && value != "" && !slices.Contains(o.harmless, value) {
			r.Warnings = append(r.Warnings, s.Origin+" is not supported, and has no effect")
		}
	}
	r.lint()
	return r.Config, nil
}

// Bool returns a boolean setting, which is false unless it is set.
func (c *Config) Bool(name string) bool { return c.Settings[name].Text == "true" }

// Seconds returns a setting that is a number of seconds, or zero if it is none.
func (c *Config) Seconds(name string) time.Duration {
	d, _ := time.ParseDuration(strings.TrimSpace(c.Settings[name].Text) + "s")
	return max(d, 0)
}

type reader struct {
	Source
	*Config
	file *file
}

// find returns the value as written of the last of env that is set, or else of
// the last of keys, along with its line.
func (r *reader) find(keys, env string) (s Setting, line int, ok bool) {
	for _, name := range slices.Backward(strings.Fields(env)) {
		// Other programs read the K8S_ variables too, so they are no sign of Ansible's use.
		shared := strings.HasPrefix(name, "K8S_")
		if !shared {
			name = "ANSIBLE_" + name
		}
		if value, ok := r.LookupEnv(name); ok {
			if !shared {
				r.Origins = append(r.Origins, "$"+name)
			}
			return Setting{Text: value, Origin: name}, 0, true
		}
	}
	for _, key := range slices.Backward(strings.Fields(keys)) {
		if e := r.file.get(key); e != nil {
			return Setting{Text: e.value(), Origin: fmt.Sprintf("%s:%d: %s", r.Name, e.line, e.key), InFile: true}, e.line, true
		}
	}
	return s, 0, false
}

func (r *reader) read(o option) error {
	s, line, ok := r.find(o.keys, o.env)
	if !ok {
		return nil
	}
	if s.InFile && o.kind != boolean && o.kind != password {
		r.lintValue(s)
	}
	s, err := r.convert(s, o.kind)
	switch {
	case err != nil && s.InFile:
		return vardata.Errorf(line, "%s %w", s.Origin[strings.LastIndexByte(s.Origin, ' ')+1:], err)
	case err != nil:
		return fmt.Errorf("%s %w", s.Origin, err)
	case s.Text != "" || o.kind == list:
		r.Settings[o.name] = s
	}
	return nil
}

// convert reads the text of s as a value of a kind.
func (r *reader) convert(s Setting, k kind) (_ Setting, err error) {
	if k == boolean {
		s.Text, err = readBoolean(s.Text)
		return s, err
	}
	if k == list || k == pathList {
		s.Items = splitList(s.Text)
	}
	if s.InFile {
		s.Text = unquote(s.Text)
	}
	switch {
	case s.Text == "":
	case k == number:
		if _, err := strconv.ParseFloat(strings.TrimSpace(s.Text), 64); err != nil {
			return s, errors.New("is not a number")
		}
	case k == path:
		s.Text, err = r.ResolvePath(s.Text, s.InFile)
	case k == pathList:
		for i, item := range s.Items {
			if s.Items[i], err = r.ResolvePath(item, s.InFile); err != nil {
				break
			}
		}
	}
	return s, err
}

var falseThenAnything = regexp.MustCompile(`^["']?(false|f|no|n|off|0)["']?(\s*#.*)?$`)

// readBoolean returns "true" or "false". Ansible takes all that it does not know
// for false, even "True # why". That is an error here, unless false was meant.
func readBoolean(text string) (string, error) {
	switch text = strings.ToLower(strings.TrimSpace(text)); {
	case slices.Contains([]string{"true", "t", "yes", "y", "on", "1"}, text):
		return "true", nil
	case text == "":
		return "", nil
	case falseThenAnything.MatchString(text):
		return "false", nil
	}
	return "", errors.New("is not true or false: write it without quotes, and start a comment after it with a semicolon")
}

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item := unquote(strings.TrimSpace(item)); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func unquote(text string) string {
	n := len(text)
	if n > 1 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') && text[n-2] != '\\' {
		return text[1 : n-1]
	}
	return text
}
