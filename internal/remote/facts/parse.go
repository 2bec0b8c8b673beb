package facts

import (
	"cmp"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// parser returns the function that sets a fact from its probe's lines, and reports
// whether they made sense.
func (f *Facts) parser(fact string) func(lines []string) bool {
	switch fact {
	case "os":
		return f.parseOS
	case "kernel":
		return f.parseKernel
	case "cpu":
		return f.parseCPU
	case "memory":
		return f.parseMemory
	case "addresses":
		return f.parseAddresses
	case "uptime":
		return f.parseUptime
	default: // each mount has a probe of its own
		return func([]string) bool { return true }
	}
}

// pairs reads lines of a key, a separator and a value.
func pairs(lines []string, separator string) map[string]string {
	values := map[string]string{}
	for _, line := range lines {
		if key, value, ok := strings.Cut(line, separator); ok {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}

func (f *Facts) parseOS(lines []string) bool {
	release, mac := pairs(lines, "="), pairs(lines, ":")
	get := func(key string) string { return unquoteRelease(release[key]) }
	name := cmp.Or(get("NAME"), mac["ProductName"])
	id := cmp.Or(get("ID"), strings.ToLower(name))
	if id == "" {
		return false
	}
	f.OS = OS{ID: id, Version: cmp.Or(get("VERSION_ID"), mac["ProductVersion"])}
	f.OS.Name = cmp.Or(get("PRETTY_NAME"), strings.TrimSpace(name+" "+f.OS.Version))
	f.OS.Like = slices.Collect(strings.FieldsSeq(get("ID_LIKE")))
	return true
}

// unquoteRelease reads a value of os-release, which is quoted as for a shell.
func unquoteRelease(value string) string {
	if len(value) < 2 || value[0] != value[len(value)-1] || value[0] != '"' && value[0] != '\'' {
		return value
	}
	inner := value[1 : len(value)-1]
	if value[0] == '\'' {
		return inner
	}
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`").Replace(inner)
}

func (f *Facts) parseKernel(lines []string) bool {
	if len(lines) != 3 && len(lines) != 4 { // the host name may be empty
		return false
	}
	f.Kernel = Kernel{Name: lines[0], Release: lines[1], Machine: lines[2], Hostname: strings.Join(lines[3:], "")}
	return true
}

func (f *Facts) parseCPU(lines []string) bool {
	values := pairs(lines, ":")
	count, err := strconv.Atoi(values["count"])
	if err != nil || count < 1 {
		return false
	}
	f.CPU = CPU{Count: count, Model: cmp.Or(values["model name"], values["cpu model"], values["cpu"])}
	return true
}

func (f *Facts) parseMemory(lines []string) bool {
	values := pairs(lines, ":")
	size := func(key string) uint64 {
		unit := uint64(1)
		number, kilo := strings.CutSuffix(values[key], " kB")
		if kilo {
			unit = 1024
		}
		n, _ := byteCount(number, unit)
		return n
	}
	if size("MemTotal") == 0 {
		return false
	}
	f.Memory = Memory{
		Total: size("MemTotal"), Available: size("MemAvailable"), SwapTotal: size("SwapTotal"), SwapFree: size("SwapFree"),
	}
	if _, ok := values["MemAvailable"]; !ok { // before Linux 3.14
		f.Memory.Available = size("MemFree")
	}
	return true
}

// byteCount returns the size of a decimal number of units, if that fits.
func byteCount(number string, unit uint64) (uint64, bool) {
	n, err := strconv.ParseUint(number, 10, 64)
	overflow, size := bits.Mul64(n, unit)
	if err != nil || overflow != 0 {
		return 0, false
	}
	return size, true
}

func (f *Facts) parseUptime(lines []string) bool {
	seconds, _, _ := strings.Cut(strings.Join(lines, " "), " ")
	d, err := time.ParseDuration(seconds + "s")
	if err != nil || d < 0 {
		return false
	}
	f.Uptime = d
	return true
}

// parseAddresses reads "ip -o addr", or the ifconfig of net-tools, busybox or BSD.
func (f *Facts) parseAddresses(lines []string) bool {
	var name string
	for _, line := range lines {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		if line[0] != ' ' && line[0] != '\t' {
			name = strings.TrimSuffix(words[0], ":")
			if _, err := strconv.Atoi(name); err == nil { // ip numbers them
				name, words = words[1], words[2:]
			}
		}
		if len(words) > 1 && (words[0] == "inet" || words[0] == "inet6") {
			if prefix := parsePrefix(words[1:]); prefix.IsValid() {
				f.Addresses = append(f.Addresses, Address{Interface: name, Prefix: prefix})
			}
		}
	}
	return len(f.Addresses) > 0 || len(lines) == 0 || !strings.Contains(strings.Join(lines, " "), "inet")
}

// parsePrefix reads an address, and its length from wherever words have it.
func parsePrefix(words []string) netip.Prefix {
	// Busybox writes "addr:192.0.2.7 Mask:255.0.0.0", but "addr: ::1/128".
	words = strings.Fields(strings.NewReplacer("addr:", "", "Mask:", "netmask ").Replace(strings.Join(words, " ")))
	if len(words) == 0 {
		return netip.Prefix{}
	}
	text, length, _ := strings.Cut(words[0], "/")
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return netip.Prefix{}
	}
	for i, word := range words[1:] {
		switch words[i] {
		case "prefixlen":
			length = word
		case "netmask":
			if mask, err := strconv.ParseUint(word, 0, 32); err == nil { // BSD's is in hexadecimal
				length = strconv.Itoa(bits.OnesCount64(mask))
			} else if mask, err := netip.ParseAddr(word); err == nil {
				ones, _ := net.IPMask(mask.AsSlice()).Size()
				length = strconv.Itoa(ones)
			}
		}
	}
	n, err := strconv.Atoi(length)
	if err != nil { // one end of a point-to-point link
		n = addr.BitLen()
	}
	return netip.PrefixFrom(addr, n)
}

// parseMount reads a line of the kernel's table, or one that mount has listed. It
// returns the zero value for any other.
func parseMount(subject string) Mount {
	if words := strings.Split(subject, " "); words[0] == "table" && len(words) == 5 {
		unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`, `\043`, "#").Replace
		return Mount{Source: unescape(words[1]), Point: unescape(words[2]), Type: unescape(words[3]), ReadOnly: words[4] == "ro"}
	}
	// "SOURCE on POINT (TYPE, OPTIONS)", or "SOURCE on POINT type TYPE (OPTIONS)".
	line, listed := strings.CutPrefix(subject, "listed ")
	source, rest, _ := strings.Cut(line, " on ")
	open := strings.LastIndex(rest, " (")
	if !listed || open < 0 {
		return Mount{}
	}
	options := strings.Split(strings.ReplaceAll(strings.Trim(rest[open:], " ()"), ", ", ","), ",")
	m := Mount{Source: source, Point: rest[:open], Type: options[0]}
	m.ReadOnly = slices.Contains(options, "ro") || slices.Contains(options, "read-only")
	if at := strings.LastIndex(m.Point, " type "); at >= 0 {
		m.Point, m.Type = m.Point[:at], m.Point[at+len(" type "):]
	}
	return m
}

// parseSizes reads "blocks SIZE TOTAL FREE AVAILABLE", or the table of "df -Pk".
func (m *Mount) parseSizes(lines []string) bool {
	if len(lines) == 0 {
		return false
	}
	words := strings.Fields(lines[len(lines)-1])
	unit, statfs := uint64(1024), len(words) == 5 && words[0] == "blocks"
	if statfs {
		unit, _ = byteCount(words[1], 1)
		words = words[2:]
	} else if at := slices.IndexFunc(words, func(w string) bool { return strings.HasSuffix(w, "%") }); at >= 3 {
		words = words[at-3 : at]
	} else {
		return false
	}
	size, ok1 := byteCount(words[0], unit)
	used, ok2 := byteCount(words[1], unit)
	available, _ := byteCount(words[2], unit) // negative on BSD once root's reserve is in use
	if !ok1 || !ok2 {
		return false
	}
	if statfs {
		used = size - min(size, used)
	}
	m.Size, m.Used, m.Available = size, used, available
	return true
}
