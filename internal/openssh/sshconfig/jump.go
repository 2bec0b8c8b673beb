package sshconfig

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// A Hop is one jump host. Host is an alias, to be resolved in its turn with
// Args{User: User, Port: Port}. Each hop is reached through the one before it,
// so only the first hop's own ProxyJump or ProxyCommand counts.
type Hop struct {
	User string // empty if not given
	Host string // an IPv6 address has no brackets
	Port int    // 0 if not given
}

// String returns [user@]host[:port].
func (h Hop) String() string {
	s := h.Host
	if strings.Contains(s, ":") {
		s = "[" + s + "]"
	}
	if h.User != "" {
		s = h.User + "@" + s
	}
	if h.Port != 0 {
		s += ":" + strconv.Itoa(h.Port)
	}
	return s
}

// ParseJump reads a ProxyJump value: hops separated by commas, each
// [user@]host[:port] or an ssh:// URI. "none" gives no hops.
func ParseJump(value string) ([]Hop, error) {
	value = trimJump(value)
	if strings.EqualFold(value, "none") {
		return nil, nil
	}
	var hops []Hop
	for text := range strings.SplitSeq(value, ",") {
		hop, err := parseHop(text)
		if err != nil {
			return nil, fmt.Errorf("hop %q: %w", text, err)
		}
		hops = append(hops, hop)
	}
	return hops, nil
}

func trimJump(value string) string {
	value, _, _ = strings.Cut(value, "#")
	return strings.TrimRight(value, blanks)
}

// normalJump checks a ProxyJump value and returns it as ssh -G prints it: the
// last hop rewritten, the others as they were.
func normalJump(value string) (string, error) {
	hops, err := ParseJump(value)
	if len(hops) == 0 {
		return "none", err
	}
	value = trimJump(value)
	return value[:strings.LastIndexByte(value, ',')+1] + hops[len(hops)-1].String(), nil
}

func parseHop(text string) (hop Hop, err error) {
	if rest, ok := strings.CutPrefix(text, "ssh://"); ok {
		return parseURI(rest)
	}
	if i := strings.LastIndexByte(text, '@'); i == 0 {
		return Hop{}, errors.New("the user is empty")
	} else if i > 0 {
		hop.User, text = text[:i], text[i+1:]
	}
	hop.Host, hop.Port, err = parseHostPort(text)
	return hop, err
}

// parseURI reads what follows ssh://.
func parseURI(rest string) (hop Hop, err error) {
	if info, after, ok := strings.Cut(rest, "@"); ok {
		user, _, _ := strings.Cut(info, ";") // ssh ignores the parameters
		if hop.User, err = url.QueryUnescape(user); err != nil || user == "" {
			return Hop{}, errors.New("the user is empty or badly encoded")
		}
		rest = after
	}
	if hop.Host, hop.Port, err = parseHostPort(strings.TrimSuffix(rest, "/")); err != nil {
		return Hop{}, err
	}
	hop.Host = strings.TrimSuffix(hop.Host, ".")
	invalid := func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune(".-_:", r) }
	if hop.Host == "" || strings.ContainsFunc(hop.Host, invalid) || strings.Contains(hop.Host, "..") {
		return Hop{}, fmt.Errorf("%q is not a host name", hop.Host)
	}
	return hop, nil
}

func parseHostPort(text string) (host string, port int, err error) {
	var portText string
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		var closed bool
		if host, portText, closed = strings.Cut(inner, "]"); !closed || portText != "" && portText[0] != ':' {
			return "", 0, errors.New("the brackets must enclose the whole host")
		}
		portText = strings.TrimPrefix(portText, ":")
	} else if host, portText, _ = strings.Cut(text, ":"); strings.Contains(portText, ":") {
		return "", 0, errors.New("an IPv6 address needs brackets")
	}
	if host == "" || strings.Contains(host, "/") {
		return "", 0, fmt.Errorf("%q is not a host name", host)
	}
	if portText != "" {
		port, err = parsePort(portText)
	}
	return host, port, err
}

// checkHostName refuses the names that ssh refuses on its command line.
func checkHostName(name string) error {
	invalid := func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune("'`\"$\\;&<>|(){},", r)
	}
	if name == "" || name[0] == '-' || strings.ContainsFunc(name, invalid) {
		return fmt.Errorf("host name %q is empty, starts with a dash or has a character that ssh does not allow", name)
	}
	return nil
}

// checkUserName refuses the names that ssh refuses on its command line.
func checkUserName(name string) error {
	invalid := func(r rune) bool { return unicode.IsControl(r) || strings.ContainsRune("'`\";&<>|(){}", r) }
	if strings.Contains(" "+name, " -") || strings.HasSuffix(name, `\`) || strings.ContainsFunc(name, invalid) {
		return fmt.Errorf("user name %q starts with a dash or has a character that ssh does not allow", name)
	}
	return nil
}
